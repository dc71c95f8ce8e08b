package wire

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"
)

// An Instance is one pipeline on one node.
type Instance struct {
	UID  string `json:"uid"`
	Node string `json:"node"`
}

// A Plan is what the fleet key tells one node's TA to do.
type Plan struct {
	Instance
	// Revision grows with every change to this instance's plan.
	Revision uint64
	// Epoch is the revision that began this computation. State lasts for as long as the epoch does.
	Epoch    uint64
	Program  Program
	Senders  []Sender
	Readers  []Reader
	Outlets  []Outlet
	Manifest Manifest
	// Access is the root of a relay's access list.
	Access Digest
}

// A Sender may seal frames for one source. Its name is unique in the plan and stable across revisions.
type Sender struct {
	Name   string
	Source uint16
	Key    Public
}

// A Reader can open the results.
type Reader struct {
	Name string
	Key  Public
}

// A Manifest is the part of a plan that the TA skips: names for people, and how senders read their input.
type Manifest struct {
	Namespace string        `json:"namespace"`
	Name      string        `json:"name"`
	Freshness time.Duration `json:"freshness"`
	Sources   []Source      `json:"sources"`
	// IdleTimeouts are by the name of their source. They are no part of it, so changing one keeps the computation.
	IdleTimeouts map[string]time.Duration `json:"idleTimeouts,omitempty"`
	// Subscriptions are by the name of their source, likewise.
	Subscriptions map[string]Subscription `json:"subscriptions,omitempty"`
	// Upstreams are the UIDs of the pipelines that sources read, likewise.
	Upstreams map[string]string `json:"upstreams,omitempty"`
	// Partition says which of the workers this node is, from 0. It may change only with the epoch.
	Partition int `json:"partition,omitempty"`
	// Columns are those of the last stage, in the order in which they print.
	Columns []Column `json:"columns"`
	// Ordered says that the pipeline gives each window's rows an order, which a reader must keep.
	Ordered bool `json:"ordered,omitempty"`
	// NumericBy names the columns, other than strings, that a step grouped or joined by: they say what a row is about, and measure nothing.
	NumericBy []string `json:"numericBy,omitempty"`
	// Steps label the user's steps, such as "steps[1] (aggregate)".
	Steps []string `json:"steps"`
	// Stages label each stage by the steps that it fuses.
	Stages []string `json:"stages"`
	// SecureBytes is the pipeline's budget of secure memory. Without one, the node chooses.
	SecureBytes int `json:"secureBytes,omitempty"`
	// Suspended asks the node to keep the instance's state, and not to run it.
	Suspended bool `json:"suspended,omitempty"`
	// Relay is set if the plan is a relay's.
	Relay *Relay `json:"relay,omitempty"`
}

// A Source tells a sender how to turn its input into rows. Defaults are filled in.
// A field added later must be omitted when unset, or Digest would change for existing sources.
type Source struct {
	Name   string     `json:"name"`
	Fields []Field    `json:"fields"`
	Time   SourceTime `json:"time"`
	Text   SourceText `json:"text,omitzero"`
	// Unsealed says that the node itself reads the input. It is part of the computation, so no window holds rows of both kinds.
	Unsealed bool `json:"unsealed,omitempty"`
	// Upstream is set if the source reads another pipeline. Its last field is then NodeField.
	Upstream *Upstream `json:"upstream,omitempty"`
}

// A Field is one typed value of a source's rows.
type Field struct {
	Name     string `json:"name"`
	Type     Type   `json:"type"`
	From     string `json:"from"`
	MaxBytes int    `json:"maxBytes,omitempty"`
	// WholeRow has it take all of a row's text, a line or a JSON object, in place of From.
	WholeRow bool `json:"wholeRow,omitempty"`
}

// SourceTime says where event time comes from. With no From, it is the sender's clock.
type SourceTime struct {
	From     []string      `json:"from,omitempty"`
	Format   string        `json:"format,omitempty"`
	Zone     string        `json:"zone,omitempty"`
	MaxDelay time.Duration `json:"maxDelay"`
	MaxAhead time.Duration `json:"maxAhead"`
}

// SourceText describes delimited text. Empty settings take their defaults from the input.
type SourceText struct {
	Delimiter string   `json:"delimiter,omitempty"`
	Decimal   string   `json:"decimal,omitempty"`
	Columns   []string `json:"columns,omitempty"`
	Nulls     []string `json:"nulls,omitempty"`
}

// Digest changes whenever the same input would give other frames.
func (s *Source) Digest() Digest { return sha256.Sum256(mustJSON(s)) }

// Layout returns what the TA needs to know of the source.
func (s *Source) Layout() Layout {
	layout := Layout{Schema: s.Digest(), MaxDelay: s.Time.MaxDelay.Microseconds()}
	for _, field := range s.Fields {
		layout.Fields = append(layout.Fields, FieldLayout{Type: field.Type, MaxBytes: uint16(field.MaxBytes)})
	}
	return layout
}

// Pipeline returns "namespace/name". A relay may share its name with a pipeline, and is "namespace/relay/name".
func (m *Manifest) Pipeline() string {
	if m.Relay != nil {
		return m.Namespace + "/" + RelayPrefix + m.Name
	}
	return m.Namespace + "/" + m.Name
}

// Sign encodes the plan and signs it with the fleet key.
func (p *Plan) Sign(fleet *Secret) ([]byte, error) {
	if len(p.Senders) > MaxSenders {
		return nil, fmt.Errorf("node %s has %d senders, and the limit is %d", p.Node, len(p.Senders), MaxSenders)
	}
	if len(p.Readers) > MaxReaders {
		return nil, fmt.Errorf("the pipeline has %d readers, and the limit is %d", len(p.Readers), MaxReaders)
	}
	if len(p.Outlets) > MaxOutlets {
		return nil, fmt.Errorf("%d instances of other pipelines read this one, and the limit is %d", len(p.Outlets), MaxOutlets)
	}
	document := p.Encode()
	if size := len(document) + signatureBytes; size > MaxPlanBytes {
		return nil, fmt.Errorf("the plan takes %d bytes, and the limit is %d", size, MaxPlanBytes)
	}
	return fleet.sign(document), nil
}

// The versions of a plan that has outlets, and of a relay's. All others are of version 1.
const planWithOutlets, planOfRelay = 2, 3

// Encode returns the plan without a signature.
func (p *Plan) Encode() []byte {
	e := begin(KindPlan)
	e.text(p.UID)
	e.text(p.Node)
	e.u64(p.Revision)
	e.u64(p.Epoch)
	e.blob(p.Program.Encode())
	e.count(len(p.Senders))
	for _, sender := range p.Senders {
		e.text(sender.Name)
		e.u16(sender.Source)
		e.public(sender.Key)
	}
	e.count(len(p.Readers))
	for _, reader := range p.Readers {
		e.text(reader.Name)
		e.public(reader.Key)
	}
	e.blob(mustJSON(p.Manifest))
	if p.Manifest.Relay != nil {
		e[headerBytes-1] = planOfRelay
		e.raw(p.Access[:])
	} else if len(p.Outlets) > 0 {
		e[headerBytes-1] = planWithOutlets
		e.count(len(p.Outlets))
		for _, outlet := range p.Outlets {
			e.outlet(outlet)
		}
	}
	return e
}

// OpenPlan checks a plan's signature and decodes it.
func OpenPlan(fleet Public, document []byte) (*Plan, error) {
	if err := fleet.Verify(document); err != nil {
		return nil, err
	}
	return DecodePlan(signedPart(document))
}

// DecodePlan reads what Encode wrote. It proves nothing of where that came from.
func DecodePlan(unsigned []byte) (*Plan, error) {
	d, version := bodyUpTo(planOfRelay, KindPlan, unsigned)
	p := &Plan{Instance: Instance{UID: d.text(), Node: d.text()}, Revision: d.u64(), Epoch: d.u64()}
	program := d.blob()
	p.Senders = list(d, MaxSenders, func() Sender { return Sender{Name: d.text(), Source: d.u16(), Key: d.public()} })
	p.Readers = list(d, MaxReaders, func() Reader { return Reader{Name: d.text(), Key: d.public()} })
	if err := json.Unmarshal(d.blob(), &p.Manifest); err != nil {
		d.fail(err.Error())
	}
	if version == planWithOutlets {
		p.Outlets = list(d, MaxOutlets, d.outlet)
	}
	if version == planOfRelay {
		d.fill(p.Access[:])
	}
	if (version == planOfRelay) != (p.Manifest.Relay != nil) {
		d.fail("only a relay's plan has an access list")
	}
	for _, sender := range p.Senders {
		if int(sender.Source) >= len(p.Manifest.Sources) {
			d.fail("a sender has no source")
		}
	}
	err := d.end(KindPlan)
	if err == nil {
		p.Program, err = decodeProgram(program)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}
