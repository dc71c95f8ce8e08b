package relay

import (
	"bytes"
	"slices"
	"strings"

	"tidelock.dev/tidelock/wire"
)

// routes finds the grants of an access list, each by its index.
type routes struct {
	*wire.AccessList
	clients  []wire.ID
	byClient map[wire.ID][]int
	// filters holds those to subscribe.
	filters level
}

// A level is a node in the tree of filters.
type level struct {
	below map[string]*level
	// grants have the filter that ends here.
	grants []int
}

func newRoutes(list *wire.AccessList) *routes {
	r := &routes{AccessList: list, byClient: map[wire.ID][]int{}}
	for i, grant := range list.Grants {
		id := grant.Key.ClientID()
		if r.clients, r.byClient[id] = append(r.clients, id), append(r.byClient[id], i); !grant.Publishes {
			r.filters.add(grant.Filter, i)
		}
	}
	return r
}

func (l *level) add(filter string, grant int) {
	for name := range strings.SplitSeq(filter, "/") {
		if l.below == nil {
			l.below = map[string]*level{}
		}
		if l.below[name] == nil {
			l.below[name] = &level{}
		}
		l = l.below[name]
	}
	l.grants = append(l.grants, grant)
}

// match appends the grants that cover what is left of a topic. more is false once nothing is.
func (l *level) match(found []int, topic string, more bool) []int {
	if l == nil {
		return found
	}
	if all := l.below["#"]; all != nil {
		found = append(found, all.grants...)
	}
	if !more {
		return append(found, l.grants...)
	}
	name, rest, more := strings.Cut(topic, "/")
	return l.below["+"].match(l.below[name].match(found, rest, more), rest, more)
}

// subscribers returns one grant for each client that may have the topic.
func (r *routes) subscribers(topic string) []int {
	found := r.filters.match(nil, topic, true)
	slices.SortStableFunc(found, func(a, b int) int { return bytes.Compare(r.clients[a][:], r.clients[b][:]) })
	return slices.CompactFunc(found, func(a, b int) bool { return r.clients[a] == r.clients[b] })
}

// publisher returns a grant that lets the client publish on the topic, or -1.
func (r *routes) publisher(client wire.ID, topic string) int {
	for _, i := range r.byClient[client] {
		if grant := &r.Grants[i]; grant.Publishes && wire.MatchTopic(grant.Filter, topic) {
			return i
		}
	}
	return -1
}

// ungranted returns the filters of which the client may have nothing.
func (r *routes) ungranted(client wire.ID, filters []string) []string {
	return slices.DeleteFunc(slices.Clone(filters), func(filter string) bool {
		return wire.CheckFilter(filter) == nil && slices.ContainsFunc(r.byClient[client], func(i int) bool {
			_, overlap := wire.IntersectFilters(filter, r.Grants[i].Filter)
			return overlap && !r.Grants[i].Publishes
		})
	})
}
