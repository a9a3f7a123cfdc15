package settings

import "github.com/quoratemq/quorate/fsm/codec"

// form is how values of one type are read, written and compared.
type form[T any] struct {
	kind    Kind
	choices []string
	parse   func(text string) (T, error)
	format  func(T) string
	append  func([]byte, T) []byte
	read    func(*codec.Reader) T
	equal   func(a, b T) bool
}

// field is one member of Settings, with its type hidden.
type field interface {
	parse(s *Settings, text string) error
	format(s *Settings) string
	append(dst []byte, s *Settings) []byte
	read(r *codec.Reader, s *Settings)
	equal(a, b *Settings) bool
	copy(to, from *Settings)
}

type typedField[T any] struct {
	form form[T]
	at   func(*Settings) *T
}

func (f typedField[T]) parse(s *Settings, text string) error {
	value, err := f.form.parse(text)
	if err == nil {
		*f.at(s) = value
	}
	return err
}

func (f typedField[T]) format(s *Settings) string             { return f.form.format(*f.at(s)) }
func (f typedField[T]) append(dst []byte, s *Settings) []byte { return f.form.append(dst, *f.at(s)) }
func (f typedField[T]) read(r *codec.Reader, s *Settings)     { *f.at(s) = f.form.read(r) }
func (f typedField[T]) equal(a, b *Settings) bool             { return f.form.equal(*f.at(a), *f.at(b)) }
func (f typedField[T]) copy(to, from *Settings)               { *f.at(to) = *f.at(from) }

func same[T comparable](a, b T) bool { return a == b }
