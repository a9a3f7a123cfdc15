package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/storage/vfs"
)

const (
	defaultPartitions, defaultReplicas = 3, 3
	defaultRepairAfter                 = 5 * time.Minute // long enough for a host to restart
)

// The orders of ClientAddresses. The first is the default.
const (
	ByPriority = "PRIORITY"
	AtRandom   = "RANDOM"
)

// Limits on settings. A name and two addresses must fit in one gossip record.
const (
	maxNameSize    = 64
	maxAddressSize = 200
	maxExpect      = 64
	minSecretSize  = 16
)

// Config describes a Node.
type Config struct {
	// Name is for people. The node's identity is a random ID kept in DataDir.
	Name    string
	DataDir string

	// Listen is the host:port to bind for the cluster port, and Advertise the one
	// that other nodes dial, if it differs.
	Listen    string
	Advertise string
	// ClientAddress is the host:port at which clients reach this node.
	ClientAddress string

	// Zone names the failure domain of this node. Replicas spread over zones.
	Zone string
	// Priority orders ClientAddresses, highest first, unless AddressListBehavior is AtRandom.
	Priority            int
	AddressListBehavior string

	// RepairAfter is how long a node may be dead before its replicas are rebuilt
	// elsewhere; zero means five minutes. NoRebalance stops the moves that serve
	// only evenness. Both apply on the node that leads the metadata group.
	RepairAfter time.Duration
	NoRebalance bool

	// Join lists cluster ports of other nodes, and may include this one's.
	Join []string
	// Expect is the number of nodes that create a new cluster. Zero means one
	// without Join; with Join it means that this node only joins.
	Expect int
	// Partitions and Replicas shape a new cluster; zero means 3. Like Expect, they
	// apply only until the node has a cluster.
	Partitions int
	Replicas   int

	// Secret authenticates and encrypts the cluster port. Beyond loopback it is required.
	Secret string

	// ElectionTimeout and SessionLease go to the Raft groups; zero means their defaults.
	ElectionTimeout time.Duration
	SessionLease    time.Duration
	// CacheBytes is the most that one replica caches; zero means the store's default. Memory bounds all together.
	CacheBytes int64
	// DiskReserve is the free space below which sends are refused, and ScrubInterval
	// how often all stored data is read back. Zero means their defaults.
	DiskReserve   int64
	ScrubInterval time.Duration
	// CachedWrites is storage.Options.CachedWrites.
	CachedWrites bool

	// Memory is the node's budget. Nil means one of the default size.
	Memory *memory.Budget
	Logger hclog.Logger

	// Tests shorten these.
	quorumGrace   time.Duration // how long every partition session may be detached before no-quorum
	steadyPeriod  time.Duration // how long a preferred leader must keep up before it leads again
	snapshotBytes int64         // the least growth of the metadata log between snapshots
	destinations  uint32        // in place of MaxDestinations
	fs            vfs.FS        // under the running replicas
}

// complete checks c and fills in its defaults.
func (c *Config) complete() error {
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	c.Memory = c.Memory.OrDefault()
	if c.Expect == 0 && len(c.Join) == 0 {
		c.Expect = 1
	}
	c.Partitions, c.Replicas = cmp.Or(c.Partitions, defaultPartitions), cmp.Or(c.Replicas, defaultReplicas)
	c.RepairAfter, c.AddressListBehavior = cmp.Or(c.RepairAfter, defaultRepairAfter), cmp.Or(c.AddressListBehavior, ByPriority)
	c.quorumGrace = cmp.Or(c.quorumGrace, max(5*time.Second, 5*c.ElectionTimeout))
	c.steadyPeriod = cmp.Or(c.steadyPeriod, 3*time.Second)
	c.snapshotBytes = cmp.Or(c.snapshotBytes, 1<<20)
	c.destinations = cmp.Or(c.destinations, catalog.MaxDestinations)

	switch {
	case c.Name == "" || len(c.Name) > maxNameSize || !catalog.Printable(c.Name):
		return fmt.Errorf("node name %q must be 1 to %d bytes of printable text", c.Name, maxNameSize)
	case len(c.Zone) > maxNameSize || !catalog.Printable(c.Zone):
		return fmt.Errorf("zone %q must be at most %d bytes of printable text", c.Zone, maxNameSize)
	case c.AddressListBehavior != ByPriority && c.AddressListBehavior != AtRandom:
		return fmt.Errorf("address_list_behavior is %q and must be %s or %s", c.AddressListBehavior, ByPriority, AtRandom)
	case c.RepairAfter < 0:
		return errors.New("repair_after cannot be negative")
	case c.DataDir == "":
		return errors.New("no data directory is set")
	case c.Expect < 0 || c.Expect > maxExpect:
		return fmt.Errorf("expect is %d and must be from 1 to %d", c.Expect, maxExpect)
	case c.Partitions < 0 || c.Partitions > controller.MaxPartitions:
		return fmt.Errorf("partitions is %d and must be from 1 to %d", c.Partitions, controller.MaxPartitions)
	case c.Replicas < 0 || c.Replicas > controller.MaxReplicas:
		return fmt.Errorf("replicas is %d and must be from 1 to %d", c.Replicas, controller.MaxReplicas)
	case c.ElectionTimeout < 0 || c.SessionLease < 0 || c.CacheBytes < 0:
		return errors.New("the election timeout, session lease and cache size cannot be negative")
	}
	if err := CheckSecret(c.Secret); err != nil {
		return err
	}
	return c.checkAddresses()
}

// CheckSecret says why a cluster secret is too weak, without quoting it. An empty one is none.
func CheckSecret(secret string) error {
	if secret != "" && len(secret) < minSecretSize {
		return fmt.Errorf("the cluster secret has %d bytes and needs at least %d", len(secret), minSecretSize)
	}
	return nil
}

func (c *Config) checkAddresses() error {
	listen, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("cluster address %q: %w", c.Listen, err)
	}
	if c.Secret == "" && !listen.IP.IsLoopback() {
		return fmt.Errorf("cluster address %q is not loopback, so it needs a cluster secret", c.Listen)
	}
	for _, address := range c.Join {
		if err := checkAddress("join address", address); err != nil {
			return err
		}
	}
	if c.Advertise != "" {
		if err := checkAddress("advertised cluster address", c.Advertise); err != nil {
			return err
		}
	}
	if c.ClientAddress != "" {
		return checkAddress("advertised client address", c.ClientAddress)
	}
	return nil
}

// checkAddress accepts a host:port that can be dialled.
func checkAddress(what, address string) error {
	host, port, err := net.SplitHostPort(address)
	number, _ := strconv.Atoi(port)
	switch {
	case err != nil || host == "" || number < 1 || number > 65535 || !catalog.Printable(address):
		return fmt.Errorf("%s %q must be HOST:PORT", what, address)
	case len(address) > maxAddressSize:
		return fmt.Errorf("%s %q is longer than %d bytes", what, address, maxAddressSize)
	case net.ParseIP(host).IsUnspecified():
		return fmt.Errorf("%s %q must name one host", what, address)
	}
	return nil
}

// advertised returns the cluster address that other nodes dial, as text and resolved.
func (c *Config) advertised(bound net.Addr) (string, *net.UDPAddr, error) {
	address := cmp.Or(c.Advertise, bound.String())
	resolved, err := net.ResolveUDPAddr("udp", address)
	if err != nil {
		return "", nil, fmt.Errorf("advertised cluster address %q: %w", address, err)
	}
	if !resolved.IP.IsUnspecified() {
		return address, resolved, nil
	}
	interfaces, _ := net.InterfaceAddrs()
	if resolved.IP = soleAddress(interfaces); resolved.IP == nil {
		return "", nil, fmt.Errorf("cluster address %q binds every interface; set the advertised cluster address to say which one other nodes dial", c.Listen)
	}
	return resolved.String(), resolved, nil
}

// soleAddress returns the host's routable IPv4 address if it has exactly one,
// as a container does.
func soleAddress(interfaces []net.Addr) net.IP {
	var found net.IP
	for _, a := range interfaces {
		if network, ok := a.(*net.IPNet); ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
			if found != nil {
				return nil
			}
			found = network.IP
		}
	}
	return found
}

// overruledBy reports whether c asks for a shape other than the cluster's.
func (c *Config) overruledBy(l *meta.Layout) bool {
	return c.Partitions != defaultPartitions && c.Partitions != controller.PoolSize(l) || c.Replicas != defaultReplicas && c.Replicas != l.Replicas
}
