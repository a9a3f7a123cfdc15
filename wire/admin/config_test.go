package admin

import (
	"net/http"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/jepsen/harness/transcript"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/auth"
)

func sample() api.Config {
	return api.Config{
		AutoCreate: new(false),
		Partitions: []api.NewPartition{{Name: "payments"}},
		Entries: []api.Entry{
			{Destination: "queue:pay.eu", Settings: map[string]string{"max_depth": "10", "compress": "true"}},
			{Destination: "queue:pay.>", Settings: map[string]string{"partition": "payments"}},
		},
		Providers: []api.Provider{{Name: "east", Remote: api.Remote{
			Address: "mq://127.0.0.1:1", User: "u", Password: "far-secret", Options: map[string]string{"imqKeyStorePassword": "store-secret"},
		}}},
		Variables: []api.Variable{{Name: "region", Value: "eu"}},
		Users:     []api.NewUser{newUser("ana", auth.AdminRole)},
	}
}

func (r rig) apply(a api.Application) string {
	r.Helper()
	return strings.Join(convert(do(r, api.ApplyConfig, a).Changes, func(c api.Change) string {
		return c.Action + " " + c.Subject + " " + strings.Join(c.Details, ", ") + c.Error
	}), "\n")
}

func TestConfiguration(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Declared: sample()}).as("ana", "ana-secret")
	r.want("the partition that its policy names", do(r, api.GetDestination, queue("pay.eu")).Partition, 4)
	refused(r, api.SendMessage, api.NewMessage{DestinationRef: queue("other")}, http.StatusNotFound, "other")
	do(r, api.SendMessage, api.NewMessage{DestinationRef: queue("pay.eu")})
	r.want("the file again", r.apply(api.Application{Config: sample(), Prune: true}), "")
	shown := do(r, api.GetConfig, api.Empty{})
	r.want("what is shown", r.apply(api.Application{Config: shown, Prune: true}), "")
	provider := shown.Providers[0]
	provider.User = "v"
	answers := string(plainJSON(shown)) + string(plainJSON(do(r, api.ListProviders, api.Search{}))) +
		string(plainJSON(do(r, api.PutProvider, api.NewProvider{NameRef: api.NameRef{Name: "east"}, Remote: provider.Remote})))
	stored, _ := r.config.Cluster.Node.Catalog().Provider("east")
	r.want("hidden secrets", []string{stored.Password, stored.Options["imqKeyStorePassword"]}, []string{"far-secret", "store-secret"})
	refused(r, api.PutProvider, api.NewProvider{NameRef: api.NameRef{Name: "west"}, Remote: provider.Remote}, http.StatusBadRequest, "has none")

	changed := sample()
	changed.AutoCreate, changed.Entries, changed.Variables = new(true), changed.Entries[:1], nil
	changed.Entries[0].Settings, changed.Providers[0].Password = map[string]string{"max_depth": "20"}, "new-secret"
	differences := `update provider:east password: (hidden), user: v -> u
update queue:pay.eu compress: true -> (not set), max_depth: 10 -> 20
update auto_create false -> true
`
	kept := "keep queue:pay.> only the cluster has it\nkeep variable:region only the cluster has it"
	r.want("a dry run", r.apply(api.Application{Config: changed, DryRun: true}), differences+kept)

	// Another node starts with the changed file.
	var log transcript.Buffer
	other := newRouter(Config{Broker: r.config.Broker, Cluster: r.config.Cluster, Declared: changed, Logger: loggerTo(&log)})
	r.check(other.seeder.seedOnce(t.Context()))
	r.want("differences logged at a start", strings.Count(log.String(), "the cluster differs"), 3)

	r.want("applied", r.apply(api.Application{Config: changed}), differences+kept)
	r.want("pruned", r.apply(api.Application{Config: changed, Prune: true}), "remove queue:pay.> \nremove variable:region ")
	r.want("at last", r.apply(api.Application{Config: changed, Prune: true}), "")

	changed.Entries = []api.Entry{{Destination: "queue:pay.eu", Settings: map[string]string{"partition": "default"}}, {Destination: "queue:late"}}
	if got := r.apply(api.Application{Config: changed}); !strings.Contains(got, "not empty") || !strings.Contains(got, "create queue:late") {
		t.Errorf("with a change that is refused: %s", got)
	}
	changed.Entries = nil
	r.want("an entry pruned", r.apply(api.Application{Config: changed, Prune: true}), "update queue:pay.eu max_depth: 20 -> (not set)")
	r.want("its message", do(r, api.GetDestination, queue("pay.eu")).Depth, 1)
	refused(r, api.ApplyConfig, api.Application{Prune: true}, http.StatusBadRequest, "empty")
	changed.Users = []api.NewUser{newUser("mo", auth.MonitorRole)}
	refused(r, api.ApplyConfig, api.Application{Config: changed, Prune: true}, http.StatusConflict, "nobody")

	if all := answers + log.String() + r.log.String(); strings.Contains(all, "-secret") || strings.Contains(all, "argon2") {
		t.Errorf("a secret is in:\n%s", all)
	}
}

func testSeedRacingAClient(r rig) {
	s := &configRoutes{Cluster: &r.config.Cluster}
	p, err := s.makePlan(r.Context(), s.Node.Catalog(), api.Config{Entries: []api.Entry{
		{Destination: "queue:seed.used", Settings: map[string]string{"max_depth": "1"}},
		{Destination: "queue:seed.configured", Settings: map[string]string{"max_depth": "1"}},
	}}, false)
	r.check(err)
	do(r, api.SendMessage, api.NewMessage{DestinationRef: queue("seed.used")})
	do(r, api.CreateDestination, api.NewDestination{DestinationRef: queue("seed.configured"), Settings: map[string]string{"max_depth": "2"}})
	for i, name := range []string{"seed.used", "seed.configured"} {
		r.check(p.steps[i].do(r.Context(), meta.IfAbsent))
		d, err := parseName("queue:" + name)
		r.check(err)
		r.want(name, s.Node.Catalog().SettingsOf(d).MaxDepth, i+1)
	}
}

func TestGuestIsNotAdmittedBeforeTheFilesAdminExists(t *testing.T) {
	t.Parallel()
	// A user without a password makes the start create nothing.
	guest := start(t, Config{Declared: api.Config{Users: []api.NewUser{newUser("ana", auth.AdminRole), {Name: "bo"}}}})
	guest.want("guest's request", guest.raw(http.MethodGet, api.ListUsers.Path, "", nil).Code, http.StatusServiceUnavailable)
}
