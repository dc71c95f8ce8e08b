package browser

import (
	"encoding/json"
	"fmt"
	"time"
)

// Go loads a URL, and waits until it has loaded.
func (p *Page) Go(url string) {
	p.t.Helper()
	var loaded struct{ ErrorText string }
	if p.Call("Page.navigate", map[string]any{"url": url}, &loaded); loaded.ErrorText != "" {
		p.t.Fatalf("loading %s: %s", url, loaded.ErrorText)
	}
	p.Await(`location.href != "about:blank" && document.readyState == "complete"`)
}

// Eval decodes the value of a JavaScript expression into result, unless that is nil.
func (p *Page) Eval(expression string, result any) {
	p.t.Helper()
	var answer struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
	p.Call("Runtime.evaluate", map[string]any{"expression": expression, "returnByValue": true, "awaitPromise": true}, &answer)
	if answer.ExceptionDetails != nil {
		p.t.Fatalf("%s threw %s", expression, answer.ExceptionDetails)
	}
	if result != nil {
		if err := json.Unmarshal(answer.Result.Value, result); err != nil {
			p.t.Fatalf("decoding the value of %s: %v", expression, err)
		}
	}
}

// Await polls until a JavaScript expression is true.
func (p *Page) Await(expression string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		var holds bool
		if p.Eval("Boolean("+expression+")", &holds); holds {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting until %s; the page says:\n%.3000s", expression, p.Text("body"))
		}
	}
}

// Text returns the visible text of all that a CSS selector matches, with a line break between them.
func (p *Page) Text(selector string) (text string) {
	p.t.Helper()
	p.Eval(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.innerText).join("\n")`, selector), &text)
	return text
}

// Click waits for an element, and clicks its middle with the mouse.
func (p *Page) Click(selector string) {
	p.t.Helper()
	element := fmt.Sprintf("document.querySelector(%q)", selector)
	p.Await(element)
	var box struct{ X, Y, Width, Height float64 }
	p.Eval(element+`.scrollIntoView({block: "center"}), `+element+".getBoundingClientRect().toJSON()", &box)
	for _, event := range []string{"mousePressed", "mouseReleased"} {
		p.Call("Input.dispatchMouseEvent", map[string]any{
			"type": event, "x": box.X + box.Width/2, "y": box.Y + box.Height/2, "button": "left", "clickCount": 1,
		}, nil)
	}
}

// Type enters text where the focus is.
func (p *Page) Type(text string) {
	p.t.Helper()
	p.Call("Input.insertText", map[string]any{"text": text}, nil)
}

// Press presses a key, named as in KeyboardEvent.key.
func (p *Page) Press(key string) {
	p.t.Helper()
	down := map[string]any{"type": "keyDown", "key": key}
	if key == "Enter" {
		down["text"] = "\r" // which is what presses a button
	}
	p.Call("Input.dispatchKeyEvent", down, nil)
	p.Call("Input.dispatchKeyEvent", map[string]any{"type": "keyUp", "key": key}, nil)
}

// Resize sets the size of the viewport, in pixels.
func (p *Page) Resize(width, height int) {
	p.t.Helper()
	p.Call("Emulation.setDeviceMetricsOverride", map[string]any{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// Prefer sets the system's colour scheme: light or dark.
func (p *Page) Prefer(scheme string) {
	p.t.Helper()
	p.Call("Emulation.setEmulatedMedia", map[string]any{"features": []any{map[string]string{"name": "prefers-color-scheme", "value": scheme}}}, nil)
}

// Screenshot returns the viewport as a PNG.
func (p *Page) Screenshot() []byte {
	p.t.Helper()
	var shot struct{ Data []byte }
	p.Call("Page.captureScreenshot", nil, &shot)
	return shot.Data
}
