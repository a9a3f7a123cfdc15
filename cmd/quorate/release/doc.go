// Package release tests what users deploy: the archives, an install from a
// clone, the client as another module's dependency, and the files and steps of
// docs/deploy. It holds only tests, which `make release-test` runs.
package release
