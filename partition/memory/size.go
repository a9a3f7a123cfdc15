package memory

import "fmt"

// DefaultTotal returns the budget of a node that has no setting for it, on a machine or in a container with so much
// memory. Zero means that this is not known. Half is left for the index of messages and for the kernel's cache.
func DefaultTotal(available uint64) int64 {
	if available == 0 {
		return MaxDefault
	}
	return max(int64(min(available/2, MaxDefault))>>20<<20, MinTotal)
}

// Raised returns the Total, raised by what the Caps need beyond the default ones.
func (c Config) Raised() int64 {
	plain := New(Config{Total: c.Total})
	// A part of each added byte goes to the minimums and to the collector's headroom.
	perByte, total := float64(plain.total)/float64(plain.common.Load()), plain.total
	for p := range Purposes {
		if more := c.Caps[p] - plain.Cap(p); more > 0 {
			total += (int64(float64(more)*perByte)>>20 + 1) << 20
		}
	}
	return total
}

// Check says why a node cannot work with c. keys has the name of the setting for each cap.
func (c Config) Check(keys [Purposes]string) error {
	if c.Total < MinTotal {
		return fmt.Errorf("memory_budget is %d MiB, and a node needs at least %d MiB for itself and one large message", c.Total>>20, MinTotal>>20)
	}
	b := New(c)
	for p := range Purposes {
		if most := b.accounts[p].minimum + b.common.Load(); c.Caps[p] > most {
			return fmt.Errorf("%s needs %d MiB, and a memory_budget of %d MiB has %d MiB for that; raise the budget, or leave it unset",
				keys[p], c.Caps[p]>>20, c.Total>>20, most>>20)
		}
	}
	return nil
}
