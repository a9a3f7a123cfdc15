package admin

import (
	"encoding/base64"
	"fmt"
	"hash/fnv"

	"github.com/quoratemq/quorate/cluster/jobs"
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// A count's token is its plan, after a hash of what was counted. The hash catches
// mistakes, and is no secret: an admin may take the messages without any token.

func (s *jobRoutes) purposeOf(step partition.JobStep) uint64 {
	hash := fnv.New64a()
	fmt.Fprintf(hash, "%q %d %q %q %q", s.Node.ClusterID(), step.Action, step.Address.Destination, step.Address.Subscription, step.Selector)
	return hash.Sum64()
}

func countToken(purpose uint64, plan jobs.Plan) string {
	data := codec.AppendCount(codec.AppendWord(codec.AppendWord(nil, purpose), uint64(plan.Job)), len(plan.Parts))
	for _, part := range plan.Parts {
		data = codec.AppendUint(codec.AppendUint(codec.AppendUint(data, uint64(part.Partition)), part.Incarnation), uint64(part.Queue))
		data = codec.AppendCount(data, len(part.Bodies))
		var last uint64 // distances are shorter than positions
		for _, g := range part.Bodies {
			data, last = codec.AppendUint(codec.AppendUint(data, g.First-last), g.Last-g.First), g.Last
		}
	}
	data = codec.AppendCount(data, len(plan.Gone))
	for _, a := range plan.Gone {
		data = codec.AppendString(codec.AppendString(append(data, byte(a.Destination.Kind)), a.Destination.Name), a.Subscription)
	}
	return base64.RawURLEncoding.EncodeToString(data)
}

func parseCountToken(token string, purpose uint64) (plan jobs.Plan, ok bool) {
	data, err := base64.RawURLEncoding.DecodeString(token)
	r := codec.NewReader(data)
	if err != nil || r.Word() != purpose {
		return plan, false
	}
	plan.Job = state.JobID(r.Word())
	plan.Parts = codec.ReadList(r, func(r *codec.Reader) (part jobs.PlanPart) {
		part.Partition, part.Incarnation, part.Queue = r.Uint32(), r.Uint(), state.QueueID(r.Uint())
		var last uint64
		part.Bodies = codec.ReadList(r, func(r *codec.Reader) state.Range {
			first := last + r.Uint()
			last = first + r.Uint()
			return state.Range{First: first, Last: last}
		})
		return part
	})
	plan.Gone = codec.ReadList(r, func(r *codec.Reader) state.Address {
		return state.Address{Destination: message.Destination{Kind: message.DestinationKind(r.Byte()), Name: r.Text()}, Subscription: r.Text()}
	})
	return plan, r.Finish() == nil && plan.Job != 0
}
