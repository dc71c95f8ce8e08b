package gate_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"tidelock.dev/tidelock/wire/bus"
)

// sendRaw logs in as a node, and sends lines that the client library would not. It returns once NATS has taken them.
func (r *rig) sendRaw(node, lines string) {
	plain := must(net.Dial("tcp", r.nats.Addr().String()))
	defer func() { _ = plain.Close() }()
	r.check(plain.SetDeadline(time.Now().Add(patience)))
	must(bufio.NewReader(plain).ReadString('\n'))
	conn := tls.Client(plain, &tls.Config{InsecureSkipVerify: true})
	in, token := bufio.NewReader(conn), strings.TrimSpace(string(must(os.ReadFile(r.agentAccess(node).TokenFile))))
	for _, text := range []string{fmt.Sprintf("CONNECT {\"auth_token\":%q,\"verbose\":false,\"headers\":true}\r\n", token), lines} {
		must(fmt.Fprint(conn, text+"PING\r\n"))
		for must(in.ReadString('\n')) != "PONG\r\n" {
			continue
		}
	}
}

func TestAMalformedSubjectCostsNobodyTheirConnection(t *testing.T) {
	r := newRig(t)
	node, caller := r.enter(r.agentAccess("edge-1")), bus.NodeCaller("edge-1")
	relayed := must(r.centre.Conn.SubscribeSync(bus.ChallengePrefix + "*"))
	r.check(r.centre.Conn.Flush())

	subject, reply := caller.Prefix()+bus.ChallengePrefix+"edge-1", caller.Inbox()+".a"
	var lines strings.Builder
	for _, subjects := range []string{
		subject + " " + reply + "\rb", subject + "\rb " + reply, subject + "\r1", subject + " " + reply + "\x00", subject + " " + reply + "é",
		subject + " " + reply + strings.Repeat("a", 3000),
	} {
		fmt.Fprintf(&lines, "PUB %s 3\r\nbad\r\nHPUB %[1]s 12 15\r\nNATS/1.0\r\n\r\nbad\r\n", subjects)
	}
	r.sendRaw("edge-1", lines.String())

	const body = "MSG a\rb 1 3\r\n\r\r\n" // which is no line of the protocol, and must pass as it is
	r.check(node.Conn.PublishRequest(subject, reply, []byte(body)))
	if got := string(must(relayed.NextMsg(patience)).Data); got != body {
		t.Errorf("the gate passed on %q", got)
	}
	if n := r.gateBus.Conn.Stats().Reconnects; n != 0 {
		t.Errorf("the gate lost its connection %d times", n)
	}
}

func TestAnInboxIsNotItsNamesakes(t *testing.T) {
	r := newRig(t)
	node, caller := r.enter(r.agentAccess("edge-1")), bus.NodeCaller("edge-1")
	longer := bus.NodeCaller("edge-12").Inbox() + ".x"
	answers := must(r.centre.Conn.SubscribeSync("tidelock.inbox.>"))
	r.check(r.centre.Conn.Flush())
	for _, reply := range []string{longer, caller.Inbox() + ".x"} {
		r.check(node.Conn.PublishRequest(caller.Prefix()+"refused", reply, nil))
	}
	answer := must(answers.NextMsg(patience))
	for answer.Header.Get(bus.RefusalHeader) == "" {
		answer = must(answers.NextMsg(patience))
	}
	if answer.Subject == longer {
		t.Error("edge-1 had the gate write to the inbox of edge-12")
	}
}

func TestALogClosesWithItsPlan(t *testing.T) {
	r := newRig(t)
	node := r.twoNodes()
	r.check(must(r.centre.Bucket(r.ctx, bus.Plans)).Delete(r.ctx, bus.InstanceKey(mine)))
	request := &nats.Msg{Subject: bus.NodeCaller(mine.Node).Prefix() + bus.LogSubject(mine), Header: nats.Header{nats.MsgIdHdr: {"1"}}}
	r.eventually("the gate refuses", func() bool {
		return strings.Contains(must(node.Conn.RequestMsg(request, patience)).Header.Get(bus.RefusalHeader), "not placed")
	})
}
