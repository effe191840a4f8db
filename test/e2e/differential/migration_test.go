//go:build e2e

package differential

import "github.com/twmb/franz-go/pkg/kmsg"

// migration moves a live group from the classic protocol to the other, and back.
// Its epochs go on from the classic generation, so they are compared as they are.
func migration(s *script) {
	t, g := s.create("t", 2), s.group("g")
	old := s.member("old", g, t)
	old.share = []int32{0, 1}
	old.join()
	old.sync(old)
	old.commit()

	s.step("a member of the new protocol joins")
	young := &consumer{script: s, group: g, id: "young", migrated: true}
	young.beat(young.joinRequest(t.name))
	young.describe()
	s.listGroups(new(kmsg.ListGroupsRequest))
	s.step("the classic member is told to rejoin")
	old.heartbeat()
	old.commit()
	s.step("it rejoins")
	old.join()
	old.sync()
	old.heartbeat()
	s.step("the new member gets its share")
	young.heartbeat()
	young.describe()
	s.step("the new member leaves")
	young.heartbeatIn(-1)
	s.listGroups(new(kmsg.ListGroupsRequest))
	old.heartbeat()
	s.step("classic again")
	old.join()
	old.sync(old)
	s.describeGroup(g)
	s.fetchOffsets(g, nil)
}
