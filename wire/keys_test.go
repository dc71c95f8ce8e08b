package wire

import (
	"errors"
	"strings"
	"testing"
)

func TestKeysSurviveTheirTextForms(t *testing.T) {
	for seed := range byte(50) {
		secret := SecretFromSeed(counting(seed))
		equal(t, "secret", must(ParseSecret(secret.Export())).Public(), secret.Public())
		equal(t, "public", must(ParsePublic(" "+secret.Public().String()+"\r\n")), secret.Public())
	}
	if first, second := NewSecret(), NewSecret(); first.Public() == second.Public() {
		t.Error("two new keys are the same")
	}
}

func TestWrongKeyTextSaysWhatIsWrong(t *testing.T) {
	public, secret := fleetKey.Public().String(), strings.TrimSpace(string(fleetKey.Export()))
	for name, c := range map[string]struct{ text, asPublic, asSecret string }{
		"nothing":                {"", "88 more characters", "43 more characters"},
		"a public key cut short": {public[:len(public)-4], "88 more characters", "this is a public key"},
		"a secret cut short":     {secret[:len(secret)-1], "this is a private key", "43 more characters"},
		"a key with no prefix":   {strings.TrimPrefix(public, publicPrefix), `starts with "tl1:"`, `starts with "tidelock-secret-1:"`},
		"a point off the curve":  {publicPrefix + strings.Repeat("A", 88), "a character of it is wrong", "this is a public key"},
	} {
		t.Run(name, func(t *testing.T) {
			_, asPublic := ParsePublic(c.text)
			_, asSecret := ParseSecret([]byte(c.text))
			wantError(t, asPublic, c.asPublic)
			wantError(t, asSecret, c.asSecret)
			if message := errors.Join(asPublic, asSecret).Error(); strings.Contains(message, secret[len(secretPrefix):][:8]) {
				t.Errorf("a message shows the secret: %s", message)
			}
		})
	}
}

func TestAWrappedKeyOpensOnlyForItsRecipientLabelAndContext(t *testing.T) {
	key := Key(countingID(1))
	wrapped := must(readerKey1.Public().wrap(labelResult, []byte("lane"), key))
	equal(t, "key", must(readerKey1.unwrap(labelResult, []byte("lane"), wrapped)), key)
	for name, c := range map[string]struct {
		recipient      *Secret
		label, context string
	}{
		"another recipient": {readerKey2, labelResult, "lane"},
		"another label":     {readerKey1, labelAudit, "lane"},
		"another context":   {readerKey1, labelResult, "lame"},
	} {
		if _, err := c.recipient.unwrap(c.label, []byte(c.context), wrapped); !errors.Is(err, ErrSeal) {
			t.Errorf("%s got %v", name, err)
		}
	}
}
