package api

import (
	"context"
	"io"
)

// BackupType is the Content-Type of a backup.
const BackupType = "application/vnd.quorate.backup"

// Backup stands for an answer of BackupType. One that fails after its start lacks its seal.
type Backup struct{}

// TakeBackup streams a backup of the whole cluster.
var TakeBackup = route[Empty, Backup]("take-backup", "POST /backup", Admin)

// OpenBackup calls TakeBackup. ctx also covers the reading.
func (c Client) OpenBackup(ctx context.Context) (io.ReadCloser, error) {
	return c.open(ctx, TakeBackup.Method, TakeBackup.Path, nil, BackupType)
}
