package api

// The routes of the replicated configuration. Every value is text, written as in the configuration file.
var (
	// ListDescriptors describes every setting that a destination can have.
	ListDescriptors = route[Paging, Page[Descriptor]]("list-descriptors", "GET /descriptors", Monitor)
	// GetSettings shows the settings in effect on a destination, and where each comes from.
	// The destination need not exist, and may be a policy such as "queue:orders.>".
	GetSettings = route[DestinationRef, Settings]("get-settings", "GET /destinations/{destination}/settings", Monitor)
	// ChangeSettings changes the settings of a queue or a topic that exists, or of a policy, which it creates if need be.
	ChangeSettings = route[SettingsChange, Settings]("change-settings", "PATCH /destinations/{destination}/settings", Admin)
	// ListPolicies lists the entries whose names have a wildcard. Delete one as if it were a destination.
	ListPolicies = route[Search, Page[Entry]]("list-policies", "GET /policies", Monitor)

	// ListProviders lists the remote brokers that bridges can use.
	ListProviders = route[Search, Page[Provider]]("list-providers", "GET /providers", Monitor)
	// PutProvider creates or replaces a provider.
	PutProvider = route[NewProvider, Provider]("put-provider", "PUT /providers/{name}", Admin)
	// DeleteProvider deletes a provider.
	DeleteProvider = route[NameRef, Empty]("delete-provider", "DELETE /providers/{name}", Admin)

	// ListVariables lists the values of ${name} in bridges' routes.
	ListVariables = route[Search, Page[Variable]]("list-variables", "GET /variables", Monitor)
	// PutVariable creates or changes a variable.
	PutVariable = route[NewVariable, Empty]("put-variable", "PUT /variables/{name}", Admin)
	// DeleteVariable deletes a variable.
	DeleteVariable = route[NameRef, Empty]("delete-variable", "DELETE /variables/{name}", Admin)

	// GetConfig shows all that has been configured, without secrets.
	GetConfig = route[Empty, Config]("get-config", "GET /config", Admin)
	// ApplyConfig makes the cluster match a configuration. It never deletes a message, and is safe to repeat.
	ApplyConfig = route[Application, Applied]("apply-config", "POST /config/apply", Admin)
)

// NameRef names a user, a provider or a variable.
type NameRef struct {
	Name string `json:"-" path:"name"`
}

// Descriptor describes one setting.
type Descriptor struct {
	Key string `json:"key"`
	// Kind is "bool", "count", "size", "duration", "number", "choice", "name", "destination", "list" or "roles".
	Kind string `json:"kind"`
	// Choices are the words that it takes: all its values for a "choice", and else special ones such as "none".
	Choices []string `json:"choices"`
	Default string   `json:"default"`
	Meaning string   `json:"meaning"`
	// KnownAs is its names in other brokers.
	KnownAs string `json:"known_as"`
	// EntryOnly says that a policy cannot have it.
	EntryOnly bool `json:"entry_only"`
}

// Settings is every setting of a destination, in the order of the descriptors.
type Settings struct {
	// Destination is the queue, topic or policy that they belong to. A subscription has its topic's.
	Destination string    `json:"destination"`
	Settings    []Setting `json:"settings"`
}

// Setting is one value in effect.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// Source is the destination itself, or the policy that gives the value. It is empty for a default.
	Source string `json:"source"`
}

// SettingsChange is a change of some settings. The others stay as they are.
type SettingsChange struct {
	DestinationRef
	// Set has values by key.
	Set map[string]string `json:"set,omitempty"`
	// Unset has the keys to leave to policies and defaults.
	Unset []string `json:"unset,omitempty"`
}

// Entry is what has been set on one destination or policy.
type Entry struct {
	// Destination is "queue:NAME" or "topic:NAME". With * or > in the name, this is a policy.
	Destination string            `json:"destination"`
	Settings    map[string]string `json:"settings,omitempty"`
}

// Hidden stands for a secret in an answer. In a request it keeps the secret as it is.
const Hidden = "(hidden)"

// The protocols of a provider.
const (
	OpenMQ = "openmq"
	STOMP  = "stomp"
)

// Remote says how to reach another broker. Answers show its secrets as "(hidden)", which in a request keeps them.
type Remote struct {
	// Protocol is "openmq" (the default) or "stomp".
	Protocol string `json:"protocol,omitempty"`
	// Address is a list of addresses, with commas.
	Address  string `json:"address"`
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
	// Options are further properties of the connection, such as those of TLS.
	Options map[string]string `json:"options,omitempty"`
}

// Provider is a remote broker with a name.
type Provider struct {
	Name string `json:"name"`
	Remote
}

// NewProvider describes a provider to create or replace.
type NewProvider struct {
	NameRef
	Remote
}

// Variable is a value for ${name}.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// NewVariable is a variable's value.
type NewVariable struct {
	NameRef
	Value string `json:"value"`
}

// Config is the part of a configuration file that the whole cluster shares.
type Config struct {
	// AutoCreate says whether a destination is created on first use. Absent, it stays as it is.
	AutoCreate *bool          `json:"auto_create,omitempty"`
	Partitions []NewPartition `json:"partitions,omitempty"`
	// Entries are destinations and policies. An answer leaves out the destinations on which nothing is set.
	Entries   []Entry    `json:"entries,omitempty"`
	Providers []Provider `json:"providers,omitempty"`
	Variables []Variable `json:"variables,omitempty"`
	Users     []NewUser  `json:"users,omitempty"`
}

// Application is a configuration and how to apply it.
type Application struct {
	Config Config `json:"config"`
	// DryRun only reports the changes.
	DryRun bool `json:"dry_run,omitempty"`
	// Prune also removes the policies, settings, providers, variables and users that the configuration lacks.
	Prune bool `json:"prune,omitempty"`
}

// Applied lists the differences between a configuration and the cluster, in the order of their handling.
type Applied struct {
	Changes []Change `json:"changes"`
}

// What becomes of a difference.
const (
	Create = "create"
	Update = "update"
	Remove = "remove"
	Keep   = "keep"
)

// Change is one thing that differs.
type Change struct {
	// Action is "create", "update", "remove", or "keep" for what is left as it is.
	Action string `json:"action"`
	// Subject is such as "queue:orders" or "user:ana".
	Subject string `json:"subject"`
	// Details are such as "max_depth: 10 -> 20". They hold no secret.
	Details []string `json:"details"`
	// WasRemoved says that what is created was in the cluster before, and was removed.
	WasRemoved bool `json:"was_removed,omitempty"`
	// Error says why the change failed. The others are tried all the same.
	Error string `json:"error,omitempty"`
}
