package selector

import "strings"

// nameQuote encloses a property's name that is not an identifier. A double quote would
// not do: a string in double quotes is a common mistake, which must remain an error.
const nameQuote = "`"

// Rename returns a selector with each name replaced by what rename makes of it.
// Text that cannot be read is returned as it is, for [Compile] to refuse.
func Rename(text string, rename func(string) string) string {
	if len(text) > MaxLength {
		return text
	}
	tokens, err := scan(text)
	if err != nil {
		return text
	}
	var renamed strings.Builder
	copied := 0
	for _, t := range tokens {
		if t.kind != nameToken {
			continue
		}
		if name := rename(t.text); name != t.text {
			renamed.WriteString(text[copied:t.start] + nameQuote + strings.ReplaceAll(name, nameQuote, nameQuote+nameQuote) + nameQuote)
			copied = t.end
		}
	}
	return renamed.String() + text[copied:]
}
