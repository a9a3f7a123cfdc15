package admin

import (
	"encoding/base64"
	"fmt"
	"hash/fnv"

	"github.com/quoratemq/quorate/cluster/jobs"
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// A count returns a token, with which a job takes exactly the messages that were counted. The token holds the
// job's plan, after a hash of the request. The hash only catches mistakes: an admin may take messages without a token.

// purposeOf returns the hash of what a count is for.
func (s *jobRoutes) purposeOf(step partition.JobStep) uint64 {
	hash := fnv.New64a()
	fmt.Fprintf(hash, "%q %d %q %q %q", s.Node.ClusterID(), step.Action, step.Address.Destination, step.Address.Subscription, step.Selector)
	return hash.Sum64()
}

func countToken(purpose uint64, plan jobs.Plan) string {
	return base64.RawURLEncoding.EncodeToString(codec.Append(nil, tokenFields(&purpose, &plan)...))
}

func parseCountToken(token string, purpose uint64) (plan jobs.Plan, ok bool) {
	data, err := base64.RawURLEncoding.DecodeString(token)
	var given uint64
	r := codec.NewReader(data)
	r.Fields(tokenFields(&given, &plan)...)
	return plan, err == nil && r.Finish() == nil && given == purpose && plan.Job != 0
}

func tokenFields(purpose *uint64, plan *jobs.Plan) []any {
	address := func(a *state.Address, f *codec.Coder) {
		f.Fields(codec.Byte(&a.Destination.Kind), &a.Destination.Name, &a.Subscription)
	}
	return []any{codec.Word(purpose), codec.Word(&plan.Job), codec.List(&plan.Parts, codePlanPart), codec.List(&plan.Gone, address)}
}

func codePlanPart(part *jobs.PlanPart, f *codec.Coder) {
	var last uint64 // each range is coded as distances, which are shorter than positions
	f.Fields(&part.Partition, &part.Incarnation, codec.Uint(&part.Queue), codec.List(&part.Bodies, func(g *state.Range, f *codec.Coder) {
		gap, length := g.First-last, g.Last-g.First
		if f.Fields(&gap, &length); f.Reading() {
			g.First, g.Last = last+gap, last+gap+length
		}
		last = g.Last
	}))
}
