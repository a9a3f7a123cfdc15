package partition

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

func shard(of int) func(int, *message.Message) {
	return func(number int, m *message.Message) { m.Properties.Set("shard", message.Int(int32(number%of))) }
}

func every(step, first, limit int) (labels []string) {
	for number := first; number < limit; number += step {
		labels = append(labels, strconv.Itoa(number))
	}
	return labels
}

func TestSelectorsShareOneReadOfEachMessage(t *testing.T) {
	const consumers, total = 50, 5000
	for _, form := range []string{"shard = %d", "shard + 0 = %d"} {
		n := newNode(t)
		for id := range consumers {
			n.consume(uint64(id+1), fmt.Sprintf(form, id), total)
		}
		n.send(0, total, shard(consumers))
		read := 0
		for id := range consumers {
			n.expect(uint64(id+1), every(consumers, id, total)...)
		}
		for id := range consumers {
			read += n.examined(uint64(id + 1))
		}
		if read != total {
			t.Errorf("%s: %d messages were read %d times", form, total, read)
		}
	}
}

func TestSearchThatWasLeftBehindMissesNothing(t *testing.T) {
	const total = 2*maxCandidates + 1000
	n := newNode(t)
	n.consume(1, "shard = 0", 0)
	n.consume(2, "shard = 1", total)
	n.send(0, total, shard(2))
	n.expect(2, every(2, 1, total)...)
	n.credit(1, total)
	n.expect(1, every(2, 0, total)...)
	if read := n.examined(1); read == 0 || read > 1000 {
		t.Errorf("it read %d messages itself, want only the 1000 that it could not remember", read)
	}
}

// Consumers come and go at random, so that their cursors stand everywhere.
func TestEachSelectorGetsItsMatchesInQueueOrder(t *testing.T) {
	const shards = 5
	seed := rand.Uint64()
	t.Log("seed", seed)
	random, n := rand.New(rand.NewPCG(seed, 0)), newNode(t)
	var waiting [shards][]int
	var consumer, delivered [shards]uint64
	priority := func(number int) int { return number / 7 % 3 }
	for step, sent := uint64(1), 0; step <= 300; step++ {
		switch i := random.IntN(shards); {
		case consumer[i] == 0:
			consumer[i], delivered[i] = step, 0
			n.consume(step, fmt.Sprintf([]string{"shard = %d", "shard + 0 = %d"}[random.IntN(2)], i), 0)
		case random.IntN(8) == 0:
			n.do(&state.CloseConsumer{Consumer: consumer[i]})
			consumer[i] = 0
		case random.IntN(4) == 0:
			count := random.IntN(60) + 1
			n.send(sent, count, func(number int, m *message.Message) {
				shard(shards)(number, m)
				m.Priority = uint8(priority(number))
				waiting[number%shards] = append(waiting[number%shards], number)
			})
			sent += count
		case len(waiting[i]) > 0:
			slices.SortFunc(waiting[i], func(a, b int) int { return (priority(b)-priority(a))*sent + a - b })
			count := random.IntN(min(len(waiting[i]), 20)) + 1
			var want []string
			for _, number := range waiting[i][:count] {
				want = append(want, strconv.Itoa(number))
			}
			first := delivered[i] + 1
			delivered[i] += uint64(count)
			n.credit(consumer[i], delivered[i])
			n.expect(consumer[i], want...)
			if random.IntN(3) == 0 {
				n.settle(consumer[i], state.Unseen, first, delivered[i])
			} else {
				n.settle(consumer[i], state.Consumed, first, delivered[i])
				waiting[i] = waiting[i][count:]
			}
		}
	}
}
