package input

import (
	"bytes"
	"errors"
)

// wholeLines is the format of text of which the source reads nothing but each line as a whole. It has no header.
type wholeLines struct {
	in      *lines
	convert *converter
}

func (w wholeLines) unseen() []string { return nil }

func (w wholeLines) next() (*Row, error) {
	for {
		w.in.begin()
		line, err := w.in.next()
		switch {
		case errors.Is(err, errTooLong):
			return nil, w.in.refuse(err)
		case err != nil:
			return nil, err
		case len(bytes.TrimSpace(line)) == 0:
			continue
		}
		w.convert.whole = cell{plain, line}
		row, fault := w.convert.row(w.in.first)
		if fault != nil {
			return nil, w.in.refuse(fault)
		}
		return row, nil
	}
}
