//go:build faults

package main

import (
	"os"
	"strconv"
	"time"

	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
	"github.com/quoratemq/quorate/storage/vfs/faulty"
)

// A build with the tag "faults" lets a test slow, shrink or break the node's disk, skew its clock, and read its replicas' digests.
func init() {
	if text := os.Getenv(faulty.SyncTimeVariable); text != "" {
		syncTime, err := time.ParseDuration(text)
		if err != nil {
			panic(err)
		}
		vfs.OS = faulty.Slow{FS: vfs.OS, SyncTime: syncTime}
	}
	if text := os.Getenv(faulty.CapacityVariable); text != "" {
		capacity, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			panic(err)
		}
		vfs.OS = &faulty.Small{FS: vfs.OS, Capacity: capacity}
	}
	control := faulty.Control(os.Getenv(faulty.Variable))
	if control == "" {
		return
	}
	disk := faulty.New(vfs.OS, control.Journals())
	vfs.OS = disk
	reported := 0
	obey := func() faulty.Orders {
		orders, err := control.Orders()
		if err == nil && orders.ReportRequest != reported {
			reported = orders.ReportRequest
			err = control.WriteReport(faulty.Report{Request: reported, Replicas: consensus.Replicas()})
		}
		if err != nil {
			panic(err) // a run whose faults do not arrive must not pass
		}
		disk.Set(orders.Disk)
		clock.SetSkew(orders.Skew)
		return orders
	}
	if obey().SmallFiles {
		storage.Shrink()
		partition.Shrink()
	}
	go func() { // ends with the process
		for range time.Tick(50 * time.Millisecond) {
			obey()
		}
	}()
}
