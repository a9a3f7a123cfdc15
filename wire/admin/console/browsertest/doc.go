// Package browsertest uses the console in headless Chromium, against real nodes.
// It is a module of its own, so that the browser's driver stays out of the broker's build.
//
// Invariants:
//
//   - Clicks and keys are real input events, so a covered control fails a test.
//   - What an action did is checked through the API or a client, not only on the page.
//   - A script error, a breach of the page's policy, a request to another origin
//     or an element made from a user's text fails the test during which it happens.
package browsertest
