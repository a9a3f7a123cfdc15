package storage

// upgrade raises the manifest's format version, so that older releases refuse the directory. It runs before the first
// entry, truncation or snapshot, which they would misread. Opening a group does not upgrade it, so a node that never
// reached a quorum can go back to its old release.
func (s *store) upgrade() error {
	if s.upgraded.Load() {
		return s.err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.err(); err != nil {
		return err
	}
	if s.FormatMarker != "" && versionOf(s.FS, s.FormatMarker) != FormatVersion {
		if err := writeFile(s.FS, s.FormatMarker, FormatVersion, nil); err != nil {
			return s.fail(err)
		}
	}
	if s.version != FormatVersion {
		s.Logger.Info("upgrading the stored format; older releases will refuse this data", "from", s.version, "to", FormatVersion)
		s.version = FormatVersion
		if err := s.commitLocked(func(*view) {}); err != nil {
			return err
		}
	}
	s.upgraded.Store(true)
	return nil
}
