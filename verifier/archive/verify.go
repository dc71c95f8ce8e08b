package archive

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"tidelock.dev/tidelock/verifier/ledger"
	"tidelock.dev/tidelock/wire"
)

// ErrNoEvidence is wrapped by the error for a folder that has no index.
var ErrNoEvidence = errors.New("no evidence")

// An Audit is the outcome of judging one instance's evidence again.
type Audit struct {
	wire.Instance
	Pipeline string
	Trust    wire.Trust
	Results  wire.Counts
	Rows     wire.RowCounts
	// Findings are the latest.
	Findings []wire.Finding
}

// Verify checks that the folder is as the centre saved it, and replays each log. It does not take
// the centre's word for any verdict: one that its own replay does not give is an error.
func Verify(folder string, fleet wire.Public) ([]Audit, error) {
	document, err := os.ReadFile(filepath.Join(folder, indexFile))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoEvidence, err)
	}
	index, err := wire.Open[wire.Archive](fleet, document)
	if err != nil || index.Fleet != fleet {
		return nil, errors.Join(errors.New("this key did not sign the index: one of them was changed, or it is another fleet's"), err)
	}
	if key, err := os.ReadFile(filepath.Join(folder, KeyFile)); !bytes.Equal(key, keyText(fleet)) {
		return nil, errors.Join(fmt.Errorf("%s is not as it was saved", KeyFile), err)
	}
	if len(index.Instances) == 0 {
		return nil, fmt.Errorf("%w: the index lists no instance", ErrNoEvidence)
	}
	var audits []Audit
	for _, archived := range index.Instances {
		audit, err := verifyInstance(folder, fleet, archived)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", archived.File, err)
		}
		audits = append(audits, audit)
	}
	return audits, nil
}

func verifyInstance(folder string, fleet wire.Public, archived wire.ArchivedInstance) (Audit, error) {
	file, err := os.OpenInRoot(folder, archived.File)
	if err != nil {
		return Audit{}, err
	}
	defer file.Close()
	// The digest is of the very bytes that are replayed, and nothing is concluded until it matches.
	hash := sha256.New()
	in := bufio.NewReader(io.TeeReader(file, hash))
	r := newReplay(fleet, archived)
	fault := r.run(in)
	if _, err := io.Copy(io.Discard, in); err != nil {
		return Audit{}, err
	}
	if wire.Digest(hash.Sum(nil)) != archived.Digest {
		return Audit{}, errors.New("the file is not as it was saved")
	}
	if fault == nil && r.pipeline == "" {
		fault = fmt.Errorf("%w: the log gives no verdict", ErrNoEvidence)
	}
	report := r.ledger.Report(r.last)
	return Audit{archived.Instance, r.pipeline, report.Trust, report.Results, report.Rows, report.Findings}, fault
}

type replay struct {
	fleet    wire.Public
	ledger   *ledger.Ledger
	last     time.Time
	pipeline string
	judged   map[wire.ResultID]gist
}

func newReplay(fleet wire.Public, archived wire.ArchivedInstance) *replay {
	return &replay{fleet: fleet, judged: map[wire.ResultID]gist{}, ledger: ledger.New(fleet, archived.Instance, func(start wire.LaneStart) (wire.Key, error) {
		if key := archived.AuditKeys[start.Lane]; len(key) == len(wire.Key{}) {
			return wire.Key(key), nil
		}
		return wire.Key{}, fmt.Errorf("the index has no key for lane %v", start.Lane)
	})}
}

func (r *replay) run(in io.Reader) error {
	for {
		var header entryHeader
		if err := binary.Read(in, binary.LittleEndian, &header); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		message, err := io.ReadAll(io.LimitReader(in, int64(min(header.Size, 64<<20))))
		if err != nil {
			return err
		}
		r.last = time.Unix(0, header.ArrivedNanos)
		if header.Verdict {
			if err := r.match(message); err != nil {
				return err
			}
			continue
		}
		for _, verdict := range r.ledger.Append(message, r.last) {
			if r.pipeline = verdict.Pipeline; verdict.Result != nil {
				r.judged[verdict.Result.ResultID] = gistOf(verdict)
			}
		}
	}
}

// match holds the centre's verdict on a result against the replay's.
func (r *replay) match(document []byte) error {
	theirs, err := wire.Open[wire.Verdict](r.fleet, document)
	if err != nil || theirs.Result == nil {
		return err
	}
	if r.judged[theirs.Result.ResultID] != gistOf(theirs) {
		return fmt.Errorf("the centre's verdict %d says %s, and the evidence does not bear that out", theirs.Number, theirs.State)
	}
	return nil
}

// A gist is what two releases of the verifier must agree on. Their wording and their notices may differ.
type gist struct {
	state       wire.State
	digest      wire.Digest
	windowStart int64
}

func gistOf(v wire.Verdict) gist {
	g := gist{state: v.State, digest: v.Result.Digest}
	if v.Window != nil {
		g.windowStart = v.Window.Start.UnixMicro()
	}
	return g
}
