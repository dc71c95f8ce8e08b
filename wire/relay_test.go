package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"
	"testing/cryptotest"
	"time"
)

// What testdata/v3/relay.txt holds, and what testdata/v3/deliveries.txt means. The Rust tests hold the TA to those bytes.

var (
	publisherGrant  = Grant{Publishes: true, Filter: "ward/bed-7/+", Client: "bed-7", Key: senderKey.Public()}
	subscriberGrant = Grant{Filter: "ward/+/#", Client: "nurse", Key: readerKey1.Public()}
	// With five grants, one has no neighbour on two levels.
	sampleAccess = must(NewAccessList([]Grant{
		publisherGrant, subscriberGrant,
		{Filter: "ward/bed-7/alarms/#", Client: "bed-7", Key: senderKey.Public()},
		{Filter: "ward/bed-8/ecg", Client: "visitor", Key: readerKey2.Public()},
		{Publishes: true, Filter: "ward/bed-8/+", Client: "visitor", Key: readerKey2.Public()},
	}))
	publisherHello = PublisherHello(senderKey.Public(), countingID(0xa0), newYear-1)
)

// sampleMessages are one whole run.
var sampleMessages = []struct {
	name string
	Message
}{
	{"first", Message{Revision: 2, Flags: AtLeastOnce, Topic: "ward/bed-7/ecg", Stamp: newYear, Payload: []byte("-0.145,-0.120\x00\xff")}},
	{"retained", Message{Sequence: 1, Revision: 3, Flags: AtLeastOnce | Retain, Topic: "ward/bed-7/größe", Stamp: newYear + 1500, Payload: []byte(`{"cm":181}`)}},
	{"last", Message{Sequence: 2, Revision: 3, Flags: AtLeastOnce | Mark | ClosesTopic | EndsRun, Index: 1, Topic: "ward/bed-7/ecg", Stamp: newYear + minute, Payload: []byte{}}},
}

func digestOf(grant Grant) Digest { return sha256.Sum256(grant.Encode()) }

func indexOf(grant Grant) int { return slices.Index(sampleAccess.Grants, grant) }

func openSampleLetter(document []byte) (*Letter, error) {
	return OpenLetter(instanceKey.Public(), readerKey1, document)
}

func sampleLetter() *Letter {
	return must(openSampleLetter(must(hex.DecodeString(vectorLines()["letter"]))))
}

func relayPlan() *Plan {
	return &Plan{
		Instance: sampleInstance, Revision: 3, Epoch: 1, Program: RelayProgram(), Access: sampleAccess.Root(),
		Manifest: Manifest{Namespace: "lab", Name: "ward", Freshness: 5 * time.Second, Sources: []Source{{}}, Relay: &Relay{
			Broker: "mqtts://broker.ward.example", Topics: []string{"ward/#"}, Pages: 1, RevokeWithin: time.Hour, RotateKeysEvery: 10 * time.Minute,
		}},
	}
}

func relayControls(welcome *Welcome) map[string]Control {
	return map[string]Control{
		"control-welcome-relay":    {Welcome: welcome},
		"control-ask":              {Ask: &Ask{ID: countingID(0x10)}},
		"control-ask-subscribe":    {Ask: &Ask{ID: countingID(0x10), Subscribe: []string{"ward/#", "lab/+"}}},
		"control-ask-grant":        {Ask: &Ask{ID: countingID(0x10), Grant: digestOf(publisherGrant)}},
		"control-answer-ungranted": {Answer: &Answer{ID: countingID(0x10), Ungranted: []string{"lab/+"}}},
		"control-answer-listed":    {Answer: &Answer{ID: countingID(0x10), Welcome: welcome, Listed: true, Proof: sampleAccess.Proof(indexOf(publisherGrant))}},
		"control-answer-refused":   {Answer: &Answer{ID: publisherHello.Incarnation, Refused: RefusedNoGrant, Topic: "ward/bed-8/ecg"}},
	}
}

// derivedForRelay are the vectors that follow from those with randomness: the signed hello and the welcome.
func derivedForRelay(hello []byte, welcome *Welcome) map[string][]byte {
	root, run, client := sampleAccess.Root(), RunOf(hello), senderKey.Public().ClientID()
	lines := map[string][]byte{
		"grant-publisher": publisherGrant.Encode(), "pass-publisher": sampleAccess.Pass(indexOf(publisherGrant)),
		"grant-subscriber": subscriberGrant.Encode(), "pass-subscriber": sampleAccess.Pass(indexOf(subscriberGrant)),
		"access-page": sampleAccess.Pages()[0], "access-root": root[:], "run-publisher": run[:], "id-publisher": client[:],
	}
	session := &Session{Hello: hello, aead: sessionKey(hello).aead()}
	for _, m := range sampleMessages {
		lines["packet-"+m.name] = session.Publish(m.Message)
		_, lines["message-"+m.name], _ = SplitPacket(lines["packet-"+m.name])
	}
	for name, control := range relayControls(welcome) {
		lines[name] = control.Encode()
	}
	return lines
}

func TestWriteVectorsOfARelay(t *testing.T) {
	if os.Getenv("TIDELOCK_VECTORS") != "write" {
		t.Skip("the vectors are frozen; testdata/README.md says how to write them")
	}
	cryptotest.SetGlobalRandom(t, 1)
	plan, hello := must(relayPlan().Sign(fleetKey)), must(NewSession(publisherHello, senderKey, instanceKey.Public())).Hello
	certificate := Sign(fleetKey, Certificate{
		Instance: sampleInstance, Key: instanceKey.Public(), Revision: 3, Plan: DigestOfSigned(plan), Trust: TrustDevelopment,
		Issued: time.UnixMicro(newYear).UTC(), Timing: sampleTiming.For(&relayPlan().Manifest),
	})
	lines, key := derivedForRelay(hello, &Welcome{Certificate: certificate, Plan: plan}), sessionKey(hello)
	maps.Copy(lines, map[string][]byte{"plan-relay": plan, "certificate-relay": certificate, "hello-publisher": hello, "key-publisher": key[:]})
	writeVectors(t, "../v3/relay.txt", "%x", lines)
}

func TestTheDocumentsOfARelayKeepTheirBytes(t *testing.T) {
	plan, hello := vector(t, "plan-relay"), vector(t, "hello-publisher")
	welcome := &Welcome{Certificate: vector(t, "certificate-relay"), Plan: plan}
	for name, fresh := range derivedForRelay(hello, welcome) {
		equal(t, name, fresh, vector(t, name))
	}
	for name, want := range relayControls(welcome) {
		equal(t, name, must(DecodeControl(vector(t, name))), want)
	}
	read := must(OpenPlan(fleetKey.Public(), plan))
	equal(t, "plan", []any{plan[3], read.Access, read.Manifest}, []any{byte(3), sampleAccess.Root(), relayPlan().Manifest})
	equal(t, "plan written again", signedPart(must(relayPlan().Sign(fleetKey))), signedPart(plan))
	equal(t, "grants", must(OpenAccessList(read.Access, [][]byte{vector(t, "access-page")})).Grants, sampleAccess.Grants)
	equal(t, "hello", must(DecodeHello(hello)), publisherHello)
	equal(t, "the client that it claims", publisherHello.Client(), ID(vector(t, "id-publisher")))
	equal(t, "its key", sessionKey(hello), Key(vector(t, "key-publisher")))
	for _, m := range sampleMessages {
		message := vector(t, "message-"+m.name)
		m.Stamp, m.Payload = 0, message[len(message)-tagBytes-len(m.Payload):len(message)-tagBytes] // as they are sealed
		equal(t, "header", must(DecodeMessageHeader(message)), m.Message)
		equal(t, "packet", Packet(hello, message), vector(t, "packet-"+m.name))
	}
}

func TestASubscriberOpensWhatTheTADelivered(t *testing.T) {
	letter := sampleLetter()
	for _, m := range sampleMessages {
		want := Delivery{
			PlanRevision: 3, Grant: digestOf(publisherGrant), Publisher: "bed-7", Run: ID(vector(t, "run-publisher")), Started: newYear - 1, Message: m.Message,
		}
		// One ticket serves every lane start, and each of those has a key of its own.
		for _, name := range []string{"delivery-" + m.name, "delivery-" + m.name + "-restarted"} {
			equal(t, name, must(letter.Open(vector(t, name))), want)
		}
	}
	ticket, sent := Reply{Answer: vector(t, "issued-subscriber")}.Issued()
	equal(t, "what issue answered", [][]byte{ticket, sent}, [][]byte{vector(t, "ticket-subscriber"), vector(t, "letter")})
}

func TestALetterIsFromOneInstanceToOneSubscriber(t *testing.T) {
	_, err := OpenLetter(deviceKey.Public(), readerKey1, vector(t, "letter"))
	equal(t, "from another instance", errors.Is(err, ErrSignature), true)
	letter, err := OpenLetter(instanceKey.Public(), readerKey2, vector(t, "letter"))
	equal(t, "to another subscriber", []bool{errors.Is(err, ErrSeal), letter == nil}, []bool{true, true})
}

func TestEachChangedByteOfADeliveryIsRefused(t *testing.T) {
	letter, document := sampleLetter(), vector(t, "delivery-first")
	for at := range document {
		for _, damaged := range [][]byte{flipped(document, at), document[:at]} {
			if _, err := letter.Open(damaged); !errors.Is(err, ErrSeal) && !errors.Is(err, ErrMalformed) {
				t.Errorf("changed or cut at byte %d: %v", at, err)
			}
		}
		equal(t, "the real one, after those", must(letter.Open(document)).Payload, sampleMessages[0].Payload)
	}
}

func TestNotesOfARelay(t *testing.T) {
	run := ID(vector(t, "run-publisher"))
	want := []Record{{Kind: RecordPublisher, ID: run, Relayed: &RelayRecord{Publisher: "bed-7"}}}
	for _, m := range sampleMessages {
		want = append(want, Record{Kind: RecordMessage, ID: run, Number: m.Sequence, Relayed: &RelayRecord{Flags: m.Flags, Stamp: m.Stamp}})
	}
	records := recordsOf(t, "lane-start-relay", "segment-relay")
	for i := range records {
		records[i].UptimeMillis, records[i].SharedClock = 0, false
	}
	equal(t, "records", records, want)
}

func TestANewKeyKeepsTheRun(t *testing.T) {
	runOf := func(publisher *Secret, started int64) ID {
		hello := PublisherHello(publisher.Public(), publisherHello.Incarnation, started)
		return RunOf(must(ContinueSession(hello, publisher, instanceKey.Public(), 9)).Hello)
	}
	run := ID(vector(t, "run-publisher"))
	equal(t, "with a new key", runOf(senderKey, newYear-1), run)
	equal(t, "started later, or by another", []bool{runOf(senderKey, newYear) == run, runOf(readerKey2, newYear-1) == run}, []bool{false, false})
}

func TestMessagesThatNoRelayCarries(t *testing.T) {
	header := func(m Message) error {
		_, sealed, _ := SplitPacket((&Session{aead: Key{}.aead()}).Publish(m))
		return decoding(DecodeMessageHeader)(sealed)
	}
	equal(t, "the largest", header(Message{Topic: "a", Payload: make([]byte, MaxPayloadBytes)}), nil)
	wantError(t, header(Message{Topic: "a", Payload: make([]byte, MaxPayloadBytes+1)}), "it is too large")
	wantError(t, header(Message{Topic: "a/#"}), "its topic cannot hold + or #")
	wantError(t, header(Message{}), "its topic must have 1 to 512 bytes")
	mark := vector(t, "message-last")
	wantError(t, decoding(DecodeMessageHeader)(mark[:len(mark)-1]), "cut short")
}

func TestOnlyARelaysPlanHasAnAccessList(t *testing.T) {
	pipeline, relay := foldsPlan().Encode(), relayPlan().Encode()
	pipeline[3], relay[3] = planOfRelay, 1
	for _, plan := range [][]byte{append(pipeline, make([]byte, len(Digest{}))...), relay[:len(relay)-len(Digest{})]} {
		wantError(t, decoding(DecodePlan)(plan), "only a relay's plan has an access list")
	}
}

func TestARelaysCertificatesLastAsLongAsItAsksWithinThePolicy(t *testing.T) {
	for revokeWithin, want := range map[time.Duration]time.Duration{time.Second: 2 * time.Minute, time.Hour: time.Hour, 48 * time.Hour: 24 * time.Hour} {
		equal(t, revokeWithin.String(), sampleTiming.For(&Manifest{Relay: &Relay{RevokeWithin: revokeWithin}}).CertificateLifetime, want)
	}
	equal(t, "a pipeline's", sampleTiming.For(&Manifest{}), sampleTiming)
}
