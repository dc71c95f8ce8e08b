package wire

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// NodeField is the last field of a source that reads a pipeline. It holds the name of the node that a row came from.
var NodeField = Field{Name: "node", Type: String, MaxBytes: 253}

// An Upstream is the pipeline that a source reads. The From of each field but the last names one of its output columns.
type Upstream struct {
	// Name is in the reader's own namespace.
	Name string `json:"name"`
	// Workers is how many instances share the rows. With 0, each gets them all.
	Workers int `json:"workers,omitempty"`
	// By are the fields that decide a row's worker. With none, all but the node do.
	By []string `json:"by,omitempty"`
}

// An Outlet has a TA seal its results again, for one source of one instance of another pipeline.
type Outlet struct {
	Address ID
	Key     Public
	// The outlet gets the rows for which a hash of the columns By falls in Partition, of Partitions.
	Partition, Partitions uint16
	By, Columns           []uint16
	To                    Peer
}

// A Peer is the instance at the other end of a link.
type Peer struct {
	Instance
	// Pipeline is "namespace/name".
	Pipeline string `json:"pipeline"`
	// Verdict is the number of the one that a finding rests on, or 0.
	Verdict uint64 `json:"verdict,omitempty"`
}

func (p Peer) String() string { return fmt.Sprintf("pipeline %s on node %s", p.Pipeline, p.Node) }

// Address names what a source of this instance takes from upstream. Another computation or instance key has another.
func (p *Plan) Address(source int, key Public) ID {
	e := encoder("tidelock/1 address")
	e.text(p.UID)
	e.text(p.Node)
	e.u64(p.Epoch)
	e.raw(p.Program.Sources[source].Schema[:])
	e.count(p.Manifest.Partition)
	e.public(key)
	digest := sha256.Sum256(e)
	return ID(digest[:])
}

// OutletTo returns the outlet that feeds a source of the downstream plan, whose instance has this certified key.
// It fails if the plan's output does not fit that source. Whether the two may be linked is for the caller to say.
func (p *Plan) OutletTo(downstream *Plan, source int, key Public) (Outlet, error) {
	reads := &downstream.Manifest.Sources[source]
	if downstream.Program.Windowed() && !p.Program.Windowed() {
		return Outlet{}, fmt.Errorf("pipeline %s has no window, so nothing would close those of its reader", p.Manifest.Name)
	}
	outlet := Outlet{
		Address: downstream.Address(source, key), Key: key, To: Peer{Instance: downstream.Instance, Pipeline: downstream.Manifest.Pipeline()},
		Partitions: uint16(max(1, reads.Upstream.Workers)),
	}
	if reads.Upstream.Workers > 0 {
		outlet.Partition = uint16(downstream.Manifest.Partition)
	}
	fields := reads.Fields[:len(reads.Fields)-1]
	for _, field := range fields {
		column, err := p.columnFor(field)
		if err != nil {
			return Outlet{}, err
		}
		if slices.Contains(outlet.Columns, column) {
			return Outlet{}, fmt.Errorf("two fields read the column %q", field.From)
		}
		outlet.Columns = append(outlet.Columns, column)
	}
	for _, name := range reads.Upstream.By {
		field := slices.IndexFunc(fields, func(f Field) bool { return f.Name == name })
		if field < 0 {
			return Outlet{}, fmt.Errorf("%q is no field that pipeline %s gives", name, p.Manifest.Name)
		}
		outlet.By = append(outlet.By, outlet.Columns[field])
	}
	if len(outlet.By) == 0 {
		outlet.By = outlet.Columns
	}
	return outlet, nil
}

func (p *Plan) columnFor(field Field) (uint16, error) {
	column := slices.IndexFunc(p.Manifest.Columns, func(c Column) bool { return c.Name == field.From })
	if column < 0 {
		return 0, fmt.Errorf("pipeline %s has no column %q", p.Manifest.Name, field.From)
	}
	switch cell := p.Program.Stages[len(p.Program.Stages)-1].Sink.Columns[column]; {
	case cell.Type != field.Type:
		return 0, fmt.Errorf("the column %q of pipeline %s is %v, and the field is %v", field.From, p.Manifest.Name, cell.Type, field.Type)
	case int(cell.MaxBytes) > field.MaxBytes:
		return 0, fmt.Errorf("the column %q of pipeline %s can have %d bytes, and the field only %d", field.From, p.Manifest.Name, cell.MaxBytes, field.MaxBytes)
	}
	return uint16(column), nil
}

// UpstreamSender returns what a plan lists for the instance on a node of the pipeline that a source reads.
// The centre speaks for that instance, with the fleet key. No StreamClient's name has a colon.
func (m *Manifest) UpstreamSender(source int, node string, fleet Public) Sender {
	return Sender{Name: "pipeline:" + m.Sources[source].Name + ":" + node, Source: uint16(source), Key: fleet}
}

// Behind returns the instance that a sender speaks for, if it is an UpstreamSender.
func (p *Plan) Behind(sender Sender) (upstream Peer, ok bool) {
	source := &p.Manifest.Sources[sender.Source]
	if source.Upstream == nil {
		return Peer{}, false
	}
	node := sender.Name[strings.LastIndexByte(sender.Name, ':')+1:]
	return Peer{Instance: Instance{UID: p.Manifest.Upstreams[source.Name], Node: node}, Pipeline: p.Manifest.Namespace + "/" + source.Upstream.Name}, true
}

func (e *encoder) outlet(outlet Outlet) {
	e.raw(outlet.Address[:])
	e.public(outlet.Key)
	e.u16(outlet.Partition)
	e.u16(outlet.Partitions)
	for _, columns := range [][]uint16{outlet.By, outlet.Columns} {
		e.count(len(columns))
		for _, column := range columns {
			e.u16(column)
		}
	}
	for _, name := range []string{outlet.To.UID, outlet.To.Node, outlet.To.Pipeline} {
		e.text(name)
	}
}

func (d *decoder) outlet() (outlet Outlet) {
	d.fill(outlet.Address[:])
	outlet.Key, outlet.Partition, outlet.Partitions = d.public(), d.u16(), d.u16()
	outlet.By, outlet.Columns = list(d, MaxColumns, d.u16), list(d, MaxColumns, d.u16)
	outlet.To = Peer{Instance: Instance{UID: d.text(), Node: d.text()}, Pipeline: d.text()}
	return outlet
}
