package mirror

import (
	"slices"
	"testing"
)

func TestAValueThatIsTheSameWakesNobody(t *testing.T) {
	var heard []int
	m := &Mirror[int]{values: map[string]int{}, Same: func(old, value int) bool { return old/10 == value/10 }}
	m.listeners = append(m.listeners, func(value int) { heard = append(heard, value) })
	for _, value := range []*int{new(10), new(11), new(20), nil} {
		m.set("key", value)
	}
	if want := []int{10, 11, 20, 20}; !slices.Equal(heard, want) {
		t.Errorf("the listener heard %v, and want %v", heard, want)
	}
}
