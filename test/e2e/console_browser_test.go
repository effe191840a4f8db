//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/emulation"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"varve/test/rig"
)

var screenshots = flag.String("screenshots", "", "save the console's screens, light and dark, in this `directory`")

// browser is a tab of headless Chromium on one frontend's console. The test fails
// if a script throws, the policy is broken or a request goes elsewhere.
type browser struct {
	*world
	tab    context.Context
	origin string
}

func (w *world) browse(httpAddr string) *browser {
	w.Helper()
	path, err := rig.Tool("chromium")
	w.must(err)
	allocator, quit := chromedp.NewExecAllocator(w.ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.StartTimeout(patience), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	b := &browser{world: w, origin: "http://" + httpAddr}
	var mu sync.Mutex
	var faults []string
	tab, closeTab := chromedp.NewContext(allocator, chromedp.WithListener(func(event any) {
		if fault := b.faultIn(event); fault != "" {
			mu.Lock()
			defer mu.Unlock()
			faults = append(faults, fault)
		}
	}))
	b.tab = tab
	w.Cleanup(func() {
		closeTab()
		quit()
		mu.Lock()
		defer mu.Unlock()
		for _, fault := range faults {
			w.Error(fault)
		}
	})
	b.do(chromedp.EmulateViewport(1280, 760), chromedp.Navigate(b.origin))
	return b
}

func (b *browser) faultIn(event any) string {
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		return fmt.Sprintf("%s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception)
	case *cdplog.EventEntryAdded:
		if e.Entry.Level == cdplog.EntryLevelError && e.Entry.Source != cdplog.EntrySourceNetwork {
			return e.Entry.Text
		}
	case *network.EventRequestWillBeSent:
		if !strings.HasPrefix(e.Request.URL, b.origin+"/") && !strings.HasPrefix(e.Request.URL, "data:") { // Chromium's own icons
			return "the page asked for " + e.Request.URL
		}
	}
	return ""
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.must(chromedp.Do(b.tab, actions...))
}

func resultOf[T any](b *browser, action chromedp.Action[T]) T {
	b.Helper()
	result, err := chromedp.Run(b.tab, action)
	b.must(err)
	return result
}

func (b *browser) open(fragment string) {
	b.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("location.hash = %q", fragment)))
}

// until waits for an expression to be true.
func (b *browser) until(format string, args ...any) {
	b.Helper()
	expression, holds, text := fmt.Sprintf(format, args...), false, ""
	defer func() {
		if !holds {
			b.Logf("the page said:\n%.3000s", text)
		}
	}()
	b.await(expression, func() bool {
		text = resultOf(b, chromedp.Evaluate[string]("document.body.innerText"))
		holds = resultOf(b, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		return holds
	})
}

func (b *browser) see(texts ...string) {
	b.Helper()
	for _, text := range texts {
		b.until("document.body.innerText.includes(%q)", text)
	}
}

// click finds and clicks in one step, since screens are drawn anew as they refresh.
func (b *browser) click(selector, text string) {
	b.Helper()
	b.until("[...document.querySelectorAll(%q)].filter(e => !e.disabled && e.textContent.includes(%q)).some(e => (e.click(), true))", selector, text)
}

// fill types into a field, in place of what it holds.
func (b *browser) fill(name, text string) {
	b.Helper()
	b.until("(e => e && (e.value = '', true))(document.querySelector('[name=%s]'))", name)
	b.do(chromedp.SendKeys(chromedp.CSS("[name="+name+"]"), text))
}

// choose sets a field that takes no plain typing.
func (b *browser) choose(name, value string) {
	b.Helper()
	b.until("(e => e && (e.value = %q, ['input', 'change'].every(kind => e.dispatchEvent(new Event(kind)))))(document.querySelector('[name=%s]'))", value, name)
}

// look checks that a screen fits the window and that no text has become markup.
func (b *browser) look(name string) {
	b.Helper()
	b.until("!document.querySelector('main :is(img, script, marquee)') && !window.injected && document.documentElement.scrollWidth <= innerWidth")
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		b.must(err)
		png := resultOf(b, chromedp.CaptureScreenshot())
		b.must(os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), png, 0o644))
	}
}
