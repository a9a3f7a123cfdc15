package packet

import (
	"crypto/md5"
	"encoding/base64"
	"errors"
	"math/big"
)

// Values of JMQAuthType.
const (
	AuthBasic  = "basic"
	AuthDigest = "digest"
)

// BasicLogin returns the body of AUTHENTICATE for AuthBasic. It does not hide
// the password.
func BasicLogin(user, password string) ([]byte, error) {
	return loginBody(user, base64.StdEncoding.EncodeToString([]byte(password)))
}

// DigestLogin returns the body of AUTHENTICATE for AuthDigest. The nonce is the
// body of AUTHENTICATE_REQUEST.
func DigestLogin(user, password string, nonce []byte) ([]byte, error) {
	return loginBody(user, Digest(user, password, nonce))
}

// Digest returns the secret in a digest login.
func Digest(user, password string, nonce []byte) string {
	return DigestOfKey(DigestKey(user, password), nonce)
}

// DigestKey returns what a broker must keep to check a user's digests.
func DigestKey(user, password string) string { return signedMD5(user + ":" + password) }

// DigestOfKey is Digest for a caller that has the key and not the password.
func DigestOfKey(key string, nonce []byte) string { return signedMD5(key + ":" + string(nonce)) }

// signedMD5 prints the hash as Java's BigInteger does: signed, and unpadded.
func signedMD5(text string) string {
	sum := md5.Sum([]byte(text))
	n := new(big.Int).SetBytes(sum[:])
	if sum[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 8*md5.Size))
	}
	return n.Text(16)
}

func loginBody(user, secret string) ([]byte, error) {
	body, userFits := appendUTF(nil, user)
	body, secretFits := appendUTF(body, secret)
	if !userFits || !secretFits {
		return nil, errors.New("the user name or the password is too long")
	}
	return body, nil
}

// ParseLogin splits the body of AUTHENTICATE, of either type.
func ParseLogin(body []byte) (user string, secret []byte, err error) {
	c := cursor{data: body}
	name, secret := c.sized(2), c.sized(2)
	if c.short {
		return "", nil, malformed("the login is cut short")
	}
	user, err = decodeUTF(name, true)
	return user, secret, err
}

// BasicPassword decodes the secret of a login with AuthBasic.
func BasicPassword(secret []byte) (string, error) {
	// The decoder skips the line breaks that Java puts in a long password.
	plain, err := base64.StdEncoding.AppendDecode(nil, secret)
	if err != nil {
		return "", malformed("the password is not Base64")
	}
	return string(plain), nil
}
