package gate

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	calloutSubject = "$SYS.REQ.USER.AUTH"
	// A login lasts from half of loginLifetime to all of it, so that a fleet does not come back all at once.
	loginLifetime = time.Hour
	loginPatience = 5 * time.Second
	maxTokenBytes = 8192
)

func (g *gate) answerLogins(ctx context.Context, logins <-chan *nats.Msg) {
	for {
		select {
		case <-ctx.Done():
			return
		case request := <-logins:
			if err := g.answerLogin(ctx, request); err != nil {
				g.complain(fmt.Errorf("answering NATS's auth callout: %w", err))
			}
		}
	}
}

func (g *gate) answerLogin(ctx context.Context, request *nats.Msg) error {
	asked, err := jwt.DecodeAuthorizationRequestClaims(string(request.Data))
	if err != nil {
		return err
	}
	if time.Now().Unix() > asked.Expires {
		return errors.New("NATS has stopped waiting for it: too many logins, or the two clocks differ")
	}
	answer := jwt.NewAuthorizationResponseClaims(asked.UserNkey)
	answer.Audience = asked.Server.ID

	caller, refused := g.identify(ctx, asked.ConnectOptions.Token)
	loginsTotal.WithLabelValues(caller.Kind, outcome(refused)).Inc()
	if refused != nil {
		g.complain(fmt.Errorf("a %s's login from %s: %w", caller.Kind, asked.ClientInformation.Host, refused))
		answer.Error = refused.Error() // for the server's log: the client learns only that it was refused
	} else if answer.Jwt, err = g.rights(asked.UserNkey, caller).Encode(g.Issuer); err != nil {
		return err
	}
	signed, err := answer.Encode(g.Issuer)
	if err != nil {
		return err
	}
	return request.Respond([]byte(signed))
}

// identify returns the caller's kind even if it refuses the token.
func (g *gate) identify(ctx context.Context, token string) (bus.Caller, error) {
	ctx, cancel := context.WithTimeout(ctx, loginPatience)
	defer cancel()
	if token == "" || len(token) > maxTokenBytes {
		return bus.Caller{Kind: bus.NodeKind}, errors.New("it has no token, or one that is too long")
	}
	if !wire.IsLoginToken(token) {
		node, err := g.Directory.NodeOf(ctx, token)
		return bus.NodeCaller(node), err
	}
	key, err := wire.OpenLoginToken(token, g.Fleet, time.Now())
	caller := bus.ReaderCaller(key)
	if err != nil {
		return caller, err
	}
	readable, err := g.Directory.Readable(ctx, caller)
	if err == nil && len(readable) == 0 {
		err = fmt.Errorf("no StreamClient lets the key %s read", key.Fingerprint())
	}
	return caller, err
}

func (g *gate) rights(user string, caller bus.Caller) *jwt.UserClaims {
	claims := jwt.NewUserClaims(user)
	claims.Name, claims.Audience = caller.Kind+"/"+caller.ID, g.Account
	claims.Expires = time.Now().Add(loginLifetime - rand.N(loginLifetime/2)).Unix()
	claims.Pub.Allow.Add(caller.Prefix() + ">")
	claims.Sub.Allow.Add(caller.Inbox() + ".>")
	claims.AllowedConnectionTypes.Add(jwt.ConnectionTypeStandard, jwt.ConnectionTypeWebsocket)
	return claims
}
