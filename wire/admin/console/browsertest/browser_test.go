package browsertest

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of the pages, and of any failure")

// markup would make an element, and a request, if a page took it for HTML. It has no space, so that it can name a user.
const markup = `"'><img/src=planted><i/class=planted>&amp;`

// browser is one tab.
type browser struct {
	ctx    context.Context
	origin string

	mu       sync.Mutex
	faults   []string
	requests int
}

func startBrowser(t *testing.T, origin string) *browser {
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("install Chromium, or name it in CHROMIUM: %v", err)
	}
	// The defaults turn background networking off, and the sandbox only for root.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(wait.Timeout))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	b := &browser{origin: origin}
	b.ctx, stop = chromedp.NewContext(ctx, chromedp.WithListener(b.observe))
	t.Cleanup(stop)
	if err := chromedp.Do(b.ctx, chromedp.EmulateViewport(1280, 800), chromedp.Navigate(origin)); err != nil {
		t.Fatal(err)
	}
	return b
}

func (b *browser) observe(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.faults = append(b.faults, "script error: "+e.ExceptionDetails.Text+" "+cmp.Or(e.ExceptionDetails.Exception, &runtime.RemoteObject{}).Description)
	case *log.EventEntryAdded:
		// The API's refusals and silences are for the page to show.
		if e.Entry.Level == "error" && !strings.HasPrefix(e.Entry.URL, b.origin+"api/") {
			b.faults = append(b.faults, "the browser reports: "+e.Entry.Text+" "+e.Entry.URL)
		}
	case *network.EventRequestWillBeSent:
		// The browser draws some of its own controls from data: URLs.
		if b.requests++; !strings.HasPrefix(e.Request.URL, b.origin) && !strings.HasPrefix(e.Request.URL, "data:") {
			b.faults = append(b.faults, "a request left the origin: "+e.Request.URL)
		}
	}
}

// takeFaults returns the faults since it was last called.
func (b *browser) takeFaults() (faults []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	faults, b.faults = b.faults, nil
	if b.requests == 0 {
		faults = append(faults, "no request was observed")
	}
	return faults
}

// page is the tab in the hands of one test.
type page struct {
	*browser
	t *testing.T
}

func (p page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, wait.Timeout)
	defer cancel()
	check(p.t, chromedp.Do(ctx, steps...))
}

// finder defines find, which returns the first visible element that matches a selector and contains a text.
const finder = `const find = (selector, text) => [...document.querySelectorAll(selector)].find((e) => e.checkVisibility() && e.textContent.includes(text));`

// evaluate runs the body of a function, which has the arguments in args.
func evaluate[T any](p page, body string, args ...string) T {
	p.t.Helper()
	list := must(json.Marshal(args))(p.t)
	ctx, cancel := context.WithTimeout(p.ctx, wait.Timeout)
	defer cancel()
	return must(chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf("((args) => {%s %s})(%s)", finder, body, list))))(p.t)
}

// until waits for the body of a function to return something true.
func (p page) until(body string, args ...string) {
	p.t.Helper()
	tick := time.NewTicker(25 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(wait.Timeout); !evaluate[bool](p, "return Boolean((() => {"+body+"})())", args...); <-tick.C {
		if time.Now().After(deadline) {
			p.t.Fatalf("waited in vain for %.60s with %q. The page says:\n%.3000s", body, args, evaluate[string](p, "return document.body.innerText"))
		}
	}
	if evaluate[bool](p, `return document.querySelector('.planted, [src=planted]') !== null`) {
		p.t.Fatal("a user's text became an element")
	}
}

// see waits until each text is in an element that matches the selector.
func (p page) see(selector string, texts ...string) {
	p.t.Helper()
	p.until(`return args.slice(1).every((text) => find(args[0], text)) && find(args[0], '')`, append([]string{selector}, texts...)...)
}

func (p page) seeNo(selector, text string) {
	p.t.Helper()
	p.until(`return !find(...args)`, selector, text)
}

func (p page) seeRows(n int) {
	p.t.Helper()
	p.until(`return !find('[aria-busy=true]', '') && document.querySelectorAll('main tbody tr').length == args[0]`, fmt.Sprint(n))
}

// open goes to an address, and waits until the page that was there has gone.
func (p page) open(route string) {
	p.t.Helper()
	p.see(".page")
	evaluate[bool](p, `find('.page', '').id = 'left'; history.pushState(null, '', '#/' + args[0]); return dispatchEvent(new Event('hashchange'))`, route)
	p.seeNo("#left", "")
}

func (p page) click(selector, text string) {
	p.t.Helper()
	// A refresh may move the control between the look and the click, so a click that misses is stopped and made again.
	wait.For(p.t, "a click on "+selector+" "+text, func() bool {
		p.until(`const e = find(...args);
			if (!e || e.disabled) return false;
			e.scrollIntoViewIfNeeded();
			const box = e.getBoundingClientRect();
			window.aim = {e, at: [box.x + box.width / 2, box.y + box.height / 2], hit: false};
			return e.contains(document.elementFromPoint(...aim.at));`, selector, text)
		at := evaluate[[2]float64](p, `addEventListener('click', (event) => {
			aim.hit = aim.e.contains(event.target);
			if (!aim.hit) event.preventDefault(), event.stopPropagation();
		}, {capture: true, once: true, signal: (aim.watch = new AbortController()).signal});
		return aim.at`)
		p.do(chromedp.MouseClickXY(at[0], at[1]))
		return evaluate[bool](p, `aim.watch.abort(); return aim.hit`)
	})
}

// fill replaces what is in the last control of that name, which is a dialog's if one is open.
func (p page) fill(name, text string) {
	p.t.Helper()
	p.until(`const e = [...document.getElementsByName(args[0])].at(-1); e?.focus(); e?.select(); return e === document.activeElement`, name)
	must(chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: text}))(p.t)
}

// choose picks an option by script, since the list of a select is no part of the page.
func (p page) choose(name, value string) {
	p.t.Helper()
	p.until(`const e = [...document.getElementsByName(args[0])].at(-1);
		if (!e) return false;
		e.value = args[1];
		for (const type of ['input', 'change']) e.dispatchEvent(new Event(type, {bubbles: true}));
		return e.value === args[1]`, name, value)
}

func (p page) press(keys string) {
	p.t.Helper()
	for _, key := range keys {
		// As from a keyboard, the text comes with the key's way down, so that a page can prevent it.
		events := kb.Encode(key)
		down, up := *events[0], *events[len(events)-1]
		down.Text = events[1].Text
		must(chromedp.Call(p.ctx, input.DispatchKeyEvent, down))(p.t)
		must(chromedp.Call(p.ctx, input.DispatchKeyEvent, up))(p.t)
	}
}

// confirm presses a dialog's button, and waits for the report.
func (p page) confirm(verb, report string) {
	p.t.Helper()
	p.click("dialog footer button", verb)
	p.seeReport(report)
}

func (p page) seeReport(report string) {
	p.t.Helper()
	p.see(".toasts .good", report)
	p.seeNo("dialog", "")
	p.until(`find('.toasts button', '')?.click(); return !find('.toasts *', '')`)
}

// picture saves a screenshot, if they were asked for.
func (p page) picture(name string) {
	p.t.Helper()
	if *screenshots != "" {
		p.until(`return document.getAnimations().every((a) => a.playState !== 'running' || a.effect.getTiming().iterations === Infinity)`)
		check(p.t, os.MkdirAll(*screenshots, 0o750))
		check(p.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), must(chromedp.Run(p.ctx, chromedp.CaptureScreenshot()))(p.t), 0o600))
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
