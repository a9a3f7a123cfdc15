package auth

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"

	"golang.org/x/crypto/argon2"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// MaxPasswordSize bounds a password, in bytes.
const MaxPasswordSize = 1024

// The cost of new hashes, and the most that a stored one may ask of a node.
const (
	memoryKiB, maxMemoryKiB = 19 << 10, 64 << 10
	passes, maxPasses       = 2, 10
	maxLanes                = 8

	saltSize, keySize = 16, 32
)

// hash is what is stored of a password. As text it is Argon2id in the PHC
// format, followed by "$md5=" and OpenMQ's digest key if it has one.
type hash struct {
	memory, passes uint32
	lanes          uint8
	salt, key      []byte
	digestKey      string
}

var hashSyntax = regexp.MustCompile(`^\$argon2id\$v=19\$(m=\d{1,9},t=\d{1,9},p=\d{1,9})` +
	`\$([A-Za-z0-9+/]{11,86})\$([A-Za-z0-9+/]{22,86})(?:\$md5=(-?[0-9a-f]{1,32}))?$`)

var errNotAHash = errors.New("a password hash has the form $argon2id$v=19$m=...,t=...,p=...$salt$hash")

func parseHash(text string) (hash, error) {
	parts := hashSyntax.FindStringSubmatch(text)
	if parts == nil {
		return hash{}, errNotAHash
	}
	var memory, rounds uint32
	var lanes uint8
	_, err := fmt.Sscanf(parts[1], "m=%d,t=%d,p=%d", &memory, &rounds, &lanes)
	if err != nil || lanes < 1 || lanes > maxLanes || rounds < 1 || rounds > maxPasses || memory < 8*uint32(lanes) || memory > maxMemoryKiB {
		return hash{}, fmt.Errorf("a password hash may have m from 8p to %d, t from 1 to %d and p from 1 to %d", maxMemoryKiB, maxPasses, maxLanes)
	}
	salt, saltErr := base64.RawStdEncoding.DecodeString(parts[2])
	key, keyErr := base64.RawStdEncoding.DecodeString(parts[3])
	if saltErr != nil || keyErr != nil {
		return hash{}, errNotAHash
	}
	return hash{memory: memory, passes: rounds, lanes: lanes, salt: salt, key: key, digestKey: parts[4]}, nil
}

func (h hash) text() string {
	encode := base64.RawStdEncoding.EncodeToString
	text := fmt.Sprintf("$argon2id$v=19$m=%d,t=%d,p=%d$%s$%s", h.memory, h.passes, h.lanes, encode(h.salt), encode(h.key))
	if h.digestKey != "" {
		text += "$md5=" + h.digestKey
	}
	return text
}

func (h hash) derive(password string) []byte {
	return argon2.IDKey([]byte(password), h.salt, h.passes, h.memory, h.lanes, uint32(len(h.key)))
}

func (h hash) matches(password string) bool {
	return subtle.ConstantTimeCompare(h.derive(password), h.key) == 1
}

// decoy returns a hash of the usual cost that no password matches.
func decoy() hash {
	return hash{memory: memoryKiB, passes: passes, lanes: 1, salt: random(saltSize), key: random(keySize)}
}

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	return data
}

// HashPassword returns what to store for a user. With digest it also serves
// OpenMQ's digest login, and then whoever reads it can log in that way.
// It takes 19 MiB and tens of milliseconds, so a node calls Guard.HashPassword.
func HashPassword(user, password string, digest bool) (string, error) {
	if password == "" || len(password) > MaxPasswordSize {
		return "", fmt.Errorf("a password has 1 to %d bytes", MaxPasswordSize)
	}
	h := decoy()
	h.key = h.derive(password)
	if digest {
		h.digestKey = packet.DigestKey(user, password)
	}
	return h.text(), nil
}

// CheckHash says why text is not what HashPassword returns, without quoting it.
func CheckHash(text string) error {
	_, err := parseHash(text)
	return err
}

// ServesDigest reports whether a stored hash allows OpenMQ's digest login.
func ServesDigest(text string) bool {
	h, _ := parseHash(text)
	return h.digestKey != ""
}
