package wire

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hpke"
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	tagBytes     = 16
	wrappedBytes = pointBytes + len(Key{}) + tagBytes

	labelSession = "tidelock/1 session"
	labelAudit   = "tidelock/1 audit"
	labelResult  = "tidelock/1 result"
)

// ErrSeal is wrapped by errors about bytes that do not open with the key at hand.
var ErrSeal = errors.New("does not open with this key")

// A Key is an AES-128-GCM key.
type Key [16]byte

// A Wrapped key is a Key sealed with HPKE to one recipient.
type Wrapped [wrappedBytes]byte

func (p Public) wrap(label string, context []byte, key Key) (Wrapped, error) {
	recipient, err := kem.NewPublicKey(p.Seal[:])
	if err != nil {
		return Wrapped{}, err
	}
	sealed, err := hpke.Seal(recipient, hpke.HKDFSHA256(), hpke.AES128GCM(), append([]byte(label), context...), key[:])
	if err != nil {
		return Wrapped{}, err
	}
	return Wrapped(sealed), nil
}

func (s *Secret) unwrap(label string, context []byte, wrapped Wrapped) (Key, error) {
	key, err := hpke.Open(s.opener, hpke.HKDFSHA256(), hpke.AES128GCM(), append([]byte(label), context...), wrapped[:])
	if err != nil {
		return Key{}, fmt.Errorf("the %s key %w", label, ErrSeal)
	}
	return Key(key), nil
}

func (k Key) aead() cipher.AEAD { return must(cipher.NewGCM(must(aes.NewCipher(k[:])))) }

// open decrypts the sealed tail of a document, and authenticates all that precedes it.
func (k Key) open(document, sealed []byte, number uint64, index uint32) ([]byte, error) {
	return k.openTo(nil, document, sealed, number, index)
}

func (k Key) openTo(into, document, sealed []byte, number uint64, index uint32) ([]byte, error) {
	plain, err := k.aead().Open(into, nonce(number, index), sealed, document[:len(document)-len(sealed)])
	if err != nil {
		return nil, fmt.Errorf("the %v %w", KindOf(document), ErrSeal)
	}
	return plain, nil
}

// nonce never repeats under one key: each key seals one kind of document, which numbers itself.
func nonce(number uint64, index uint32) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(make([]byte, 0, 12), number), index)
}
