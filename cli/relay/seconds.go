package relay

import (
	"errors"
	"time"
)

// seconds is a flag that takes a bare number as Mosquitto's clients do, and a duration as this program's other verbs do.
type seconds time.Duration

func (s *seconds) Set(text string) error {
	d, err := time.ParseDuration(text)
	if err != nil {
		d, err = time.ParseDuration(text + "s")
	}
	if err != nil || d < 0 {
		return errors.New("it must be a number of seconds, or a time such as 500ms or 2m")
	}
	*s = seconds(d)
	return nil
}

func (s *seconds) String() string {
	if *s == 0 {
		return "0" // which help leaves out
	}
	return time.Duration(*s).String()
}

func (*seconds) Type() string { return "seconds" }
