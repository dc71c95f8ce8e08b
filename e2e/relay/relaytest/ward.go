package relaytest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/program"
)

// Record 100 of the MIT-BIH Arrhythmia Database has two leads, with 12 bits of each in every three bytes.
const samplesPerSecond, sampleBytes = 360, 3

// A Ward is the one of MQT-TZ's evaluation: each bed's monitor publishes its patient's ECG. A nurse looks after five beds, and
// the cardiologist sees all. Every bed plays its own stretch of one real recording.
type Ward struct {
	Beds, Seconds int
	recording     []byte
	t             testing.TB
}

const nurseBeds = 5

// NewWard skips the test if the recording, which is not ours to ship, is absent.
func NewWard(t testing.TB, beds, seconds int) *Ward {
	packed, err := os.ReadFile(filepath.Join(program.Root(t), "..", "shared", "data", "mitbih", "100.dat.gz"))
	if err != nil {
		t.Skip("the ward needs ../shared/data/mitbih")
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	w := &Ward{Beds: beds, Seconds: seconds, t: t}
	w.recording, err = io.ReadAll(unpacked)
	check(t, err)
	return w
}

// A Member is one of a ward's clients.
type Member struct {
	Name      string
	Publishes bool
	Filters   []string
	beds      []int
}

// Members returns the beds, and then the staff.
func (w *Ward) Members() (members []Member) {
	cardiologist := Member{Name: "cardiologist", Filters: []string{"ward/+/ecg"}}
	nurses := make([]Member, (w.Beds+nurseBeds-1)/nurseBeds)
	for bed := range w.Beds {
		members = append(members, Member{Name: bedName(bed), Publishes: true, Filters: []string{bedTopic(bed)}})
		nurse := &nurses[bed/nurseBeds]
		nurse.Name, nurse.Filters = fmt.Sprint("nurse-", bed/nurseBeds), append(nurse.Filters, "ward/"+bedName(bed)+"/#")
		nurse.beds, cardiologist.beds = append(nurse.beds, bed), append(cardiologist.beds, bed)
	}
	return append(append(members, nurses...), cardiologist)
}

func bedName(bed int) string  { return fmt.Sprint("bed-", bed) }
func bedTopic(bed int) string { return "ward/" + bedName(bed) + "/ecg" }

// Message returns one second of a bed's lead MLII, as JSON.
func (w *Ward) Message(bed, second int) []byte {
	first := len(w.recording)/sampleBytes/w.Beds*bed + second*samplesPerSecond
	text := fmt.Appendf(nil, `{"patient":"patient-%d","second":%d,"mlii":[`, bed, second)
	for i := range samplesPerSecond {
		sample := w.recording[(first+i)*sampleBytes:]
		text = append(strconv.AppendInt(text, int64(sample[0])|int64(sample[1]&0xf)<<8, 10), ',')
	}
	return append(text[:len(text)-1], "]}"...)
}

// Play runs the ward, with a second of ECG taking pace. All staff subscribe to everything, and each must get exactly their own
// beds' messages, in order. It returns the delay of every delivery.
func (w *Ward) Play(config func(client string) relay.Config, pace time.Duration) (delays []time.Duration) {
	members := w.Members()
	staff := map[*Member]*Subscriber{}
	for i := range members[w.Beds:] {
		member := &members[w.Beds+i]
		staff[member] = Subscribe(w.t, relay.SubscriberConfig{Config: config(member.Name), Filters: []string{"#"}, QoS: 1})
	}
	var playing sync.WaitGroup
	for bed := range w.Beds {
		monitor := Publish(w.t, config(bedName(bed)))
		playing.Go(func() {
			if err := w.play(monitor, bed, pace); err != nil {
				w.t.Error(err)
			}
		})
	}
	playing.Wait()
	for member, subscriber := range staff {
		subscriber.Await(len(member.beds) * w.Seconds)
	}
	for member, subscriber := range staff {
		subscriber.Stop()
		subscriber.ReportsOnly()
		delays = append(delays, subscriber.delays...)
		w.checkGot(member, subscriber.got)
	}
	return delays
}

func (w *Ward) play(monitor Publisher, bed int, pace time.Duration) error {
	start := time.Now().Add(pace * time.Duration(bed) / time.Duration(w.Beds))
	for second := range w.Seconds {
		time.Sleep(time.Until(start.Add(pace * time.Duration(second))))
		if err := monitor.Publish(w.t.Context(), relay.Message{Topic: bedTopic(bed), Payload: w.Message(bed, second), QoS: 1}); err != nil {
			return err
		}
	}
	return monitor.Close(Patient(w.t))
}

func (w *Ward) checkGot(member *Member, got []relay.Delivery) {
	byTopic := map[string][]relay.Delivery{}
	for _, delivery := range got {
		byTopic[delivery.Topic] = append(byTopic[delivery.Topic], delivery)
	}
	if len(got) != len(member.beds)*w.Seconds {
		w.t.Errorf("%s got %d messages on %d topics, and has %d beds", member.Name, len(got), len(byTopic), len(member.beds))
	}
	for _, bed := range member.beds {
		own := byTopic[bedTopic(bed)]
		if len(own) != w.Seconds {
			w.t.Fatalf("%s got %d of the %d messages of %s", member.Name, len(own), w.Seconds, bedName(bed))
		}
		for second, d := range own {
			if d.Publisher != bedName(bed) || d.Number != uint64(second) || !bytes.Equal(d.Payload, w.Message(bed, second)) {
				w.t.Fatalf("%s got message %d of %s, %.50s, for second %d of %s", member.Name, d.Number, d.Publisher, d.Payload, second, bedName(bed))
			}
		}
	}
}
