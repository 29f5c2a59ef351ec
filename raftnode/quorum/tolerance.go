package quorum

// Tolerance gives how many places can be lost, whichever they are, with a read and a write quorum left among
// the healthy voters. A place is whatever fails as one: a member, a host, a zone. The result is -1 if the
// healthy voters are too few already. The rules must be valid.
func Tolerance[Place comparable](rules Rules, healthy func(ID) bool, placeOf func(ID) Place) int {
	voters := rules.Voters()
	both := compile(All(rules.Read.Weighing(1), rules.Write.Weighing(1)), voters)
	alive := maskOf(voters, healthy)

	var places []mask
	position := map[Place]int{}
	for i, id := range voters {
		place := placeOf(id)
		if _, known := position[place]; !known {
			position[place] = len(places)
			places = append(places, 0)
		}
		places[position[place]] |= 1 << i
	}

	fewestFatal := len(places)
	var lose func(alive mask, from, lost int)
	lose = func(alive mask, from, lost int) {
		if !both.satisfied(alive) {
			fewestFatal = lost
		}
		for i := from; i < len(places) && lost+1 < fewestFatal; i++ {
			lose(alive&^places[i], i+1, lost+1)
		}
	}
	lose(alive, 0, 0)
	return fewestFatal - 1
}
