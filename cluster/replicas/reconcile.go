package replicas

import (
	"errors"
	"slices"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/fsm/meta"
)

// reconcile removes the replicas that the layout has taken from this node, and
// creates those that it has given. It saves the layout and the peers' addresses in the record.
func (m *Manager) reconcile(l *meta.Layout, others []gossip.Member) error {
	for group, s := range m.currentSlots() {
		if r, _ := l.Groups[group].On(m.self); r.ReplicaID != s.id {
			if err := m.remove(&l.Groups[group], s); err != nil {
				return err
			}
		}
	}
	if _, admitted := l.Member(m.self); admitted && !m.tidied {
		if err := m.setUnexpectedAside(l); err != nil {
			return err
		}
	}

	next := m.saved
	next.Layout, next.Unbuilt, next.State.Peers = l, nil, others
	for i := range others {
		others[i].Alive = false // it is not stored, so it must not count as a change
	}
	for _, g := range l.Groups {
		if r, holds := g.On(m.self); holds && m.currentSlots()[g.ID].id != r.ReplicaID {
			next.Unbuilt = append(next.Unbuilt, g.ID)
		}
	}
	if err := m.save(next); err != nil || len(next.Unbuilt) == 0 {
		return err
	}
	// A directory that is missing for one partition must not hold up the others.
	var errs []error
	next.Unbuilt = slices.DeleteFunc(slices.Clone(next.Unbuilt), func(group uint32) bool {
		err := m.create(&l.Groups[group])
		errs = append(errs, err)
		return err == nil
	})
	errs = append(errs, m.save(next))
	m.addSavedSlots()
	return errors.Join(errs...)
}

// create creates the files of this node's replica of a group, unless it has done so already.
func (m *Manager) create(g *meta.Group) error {
	r, _ := g.On(m.self)
	if m.built[g.ID] == r.ReplicaID || g.InMemory {
		return nil
	}
	var voters []meta.ReplicaID
	if slices.Contains(g.First, r.ReplicaID) {
		voters = g.First
	}
	dir := m.config.Dir.ForNewReplica(g, m.self)
	err := m.setAside(m.config.Dir, g.ID)
	if err == nil && g.Directory != "" {
		err = errors.Join(dir.Create(), m.setAside(dir, g.ID))
	}
	if err == nil {
		err = dir.CreateReplica(g.ID, r.ReplicaID, voters)
	}
	if err == nil {
		m.built[g.ID] = r.ReplicaID
	}
	return err
}

func (m *Manager) save(next datadir.Record) error {
	if next.Layout == m.saved.Layout && slices.Equal(next.Unbuilt, m.saved.Unbuilt) && slices.Equal(next.State.Peers, m.saved.State.Peers) {
		return nil
	}
	err := m.config.Dir.SaveRecord(next)
	if err == nil {
		m.saved = next
	}
	return err
}

// addSavedSlots makes a slot for each replica whose files exist according to the record.
func (m *Manager) addSavedSlots() {
	m.updateSlots(func(slots map[uint32]slot) {
		for _, g := range m.saved.Layout.Groups {
			r, holds := g.On(m.self)
			if _, exists := slots[g.ID]; holds && !exists && !slices.Contains(m.saved.Unbuilt, g.ID) {
				slots[g.ID] = slot{id: r.ReplicaID}
			}
		}
	})
}

// remove deletes an undamaged replica that its group has removed. It sets the files of any other aside.
func (m *Manager) remove(g *meta.Group, s slot) error {
	dir := m.config.Dir.ForReplica(g, m.self)
	deletable := s.replica != nil && !g.Lists(s.id) && !g.InMemory
	if s.replica != nil {
		m.updateSlots(func(slots map[uint32]slot) { slots[g.ID] = slot{id: s.id, fault: datadir.ErrFilesGone} })
		deletable = s.replica.close() == nil && s.replica.service.Err() == nil && deletable
	}
	if deletable {
		if err := dir.DeleteReplica(g.ID); err != nil {
			return err
		}
		m.logger.Info("deleted a replica that has moved", "group", datadir.GroupName(g.ID))
	} else if err := m.setAside(dir, g.ID); err != nil {
		return err
	}
	m.updateSlots(func(slots map[uint32]slot) { delete(slots, g.ID) })
	return nil
}

func (m *Manager) setAside(dir datadir.Dir, group uint32) error {
	name := datadir.GroupName(group)
	to, err := dir.SetAside(name)
	if to != "" {
		m.logger.Warn("set a replica's files aside; delete them when they are of no more interest", "group", name, "directory", to)
	}
	return err
}

// setUnexpectedAside clears away the replicas that the layout does not explain, such as
// those of an identity that was lost. One stays for as long as its group lists
// a node with this node's name, because the group may have no other copy.
func (m *Manager) setUnexpectedAside(l *meta.Layout) error {
	found, err := m.config.Dir.Groups()
	waiting := false
	for _, group := range found {
		if _, expected := m.currentSlots()[group]; expected || err != nil || m.built[group] != (meta.ReplicaID{}) {
			continue
		}
		if int(group) < len(l.Groups) && slices.ContainsFunc(l.Groups[group].Replicas, func(r meta.Replica) bool {
			n, _ := l.Member(r.Node)
			return n.Name == m.config.Peers.Self.Name
		}) {
			waiting = true
		} else {
			err = m.setAside(m.config.Dir, group)
		}
	}
	err = errors.Join(err, m.config.Dir.EmptyTrash())
	m.tidied = err == nil && !waiting
	return err
}
