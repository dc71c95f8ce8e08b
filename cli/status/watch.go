package status

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/cli/view"
)

// redrawEvery bounds the output's rate. The clock drives it, since a status expires with no event.
const redrawEvery = time.Second

// follow shows the view whenever it has changed, until ctx ends.
func (o options) follow(ctx context.Context, w io.Writer, cluster client.WithWatch, namespace string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	follower := view.Follow(ctx, cluster, namespace)
	ticker := time.NewTicker(redrawEvery)
	defer ticker.Stop()
	for shown := ""; ; {
		objects, now := follower.Objects(), time.Now()
		if ctx.Err() != nil {
			return nil
		}
		if objects.Empty() {
			return objects.Err
		}
		v := objects.View(now)
		frame, gist, err := o.frame(w, v, now)
		if err == nil && gist != shown {
			shown = gist
			_, err = io.WriteString(w, frame)
		}
		if err != nil {
			return fmt.Errorf("printing the status: %w", err)
		}
		if err := o.verdict(v); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// frame returns what to write, and the part of it that must change for it to be worth writing.
func (o options) frame(w io.Writer, v *view.View, now time.Time) (frame, gist string, err error) {
	if o.output == "json" {
		line, err := json.Marshal(v)
		return string(line) + "\n", string(line), err
	}
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 && height > 0 {
			const home, clearLine, clearRest = "\x1b[H", "\x1b[K", "\x1b[J"
			frame = home + strings.Join(o.layout(now).screen(v, width, height), clearLine+"\n") + clearLine + "\n" + clearRest
			return frame, frame, nil
		}
	}
	// At the zero time every age is the same, so time alone adds nothing to a log.
	return "--- " + now.UTC().Format(time.RFC3339) + "\n" + o.layout(now).text(v) + "\n", o.layout(time.Time{}).text(v), nil
}

// screen fits a view to a terminal, less its last row and column, which would make it scroll.
// Each table keeps its first rows, which are its worst.
func (l layout) screen(v *view.View, width, height int) []string {
	var lines []string
	for _, line := range append(headline(v), v.Notice) {
		lines = append(lines, wrap(line, width-1)...)
	}
	tables := l.tables(v)
	shares := make([]int, len(tables))
	for free, dealt := height-1-len(lines)-len(tables), true; dealt; {
		dealt = false
		for i := range tables {
			if free > 0 && shares[i] < len(tables[i]) {
				shares[i], free, dealt = shares[i]+1, free-1, true
			}
		}
	}
	for i, table := range tables {
		if share := max(shares[i], 2); share < len(table) {
			table = append(table[:share-1], fmt.Sprintf("… and %d more", len(table)-share+1))
		}
		lines = append(lines, "")
		for _, line := range table {
			if runes := []rune(line); len(runes) >= width {
				line = string(runes[:max(0, width-2)]) + "…"
			}
			lines = append(lines, line)
		}
	}
	return lines[:min(len(lines), height-1)]
}

func wrap(text string, width int) (lines []string) {
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
