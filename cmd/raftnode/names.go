package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"quorate.dev/quorate/raftnode/membership"
)

// find gives the one member with that id, address or name.
func find(members []membership.Member, text string) (membership.Member, error) {
	text = strings.TrimSpace(text)
	matches := slices.DeleteFunc(slices.Clone(members), func(m membership.Member) bool {
		return m.ID.String() != text && m.Address != text && m.Name != text
	})
	switch len(matches) {
	case 0:
		return membership.Member{}, fmt.Errorf("%q is none of %s", text, joinNames(idsOf(members), namer(members)))
	case 1:
		return matches[0], nil
	}
	return membership.Member{}, fmt.Errorf("%q could be any of %v: give the id", text, idsOf(matches))
}

func findEach(members []membership.Member, texts []string) ([]membership.Member, error) {
	var found []membership.Member
	for _, text := range texts {
		member, err := find(members, text)
		if err != nil {
			return nil, err
		}
		if slices.Contains(idsOf(found), member.ID) {
			return nil, fmt.Errorf("%q is named twice", text)
		}
		found = append(found, member)
	}
	return found, nil
}

func idsOf(members []membership.Member) []membership.ID {
	ids := make([]membership.ID, len(members))
	for i, member := range members {
		ids[i] = member.ID
	}
	return ids
}

// namer names each member in the friendliest way that find understands.
func namer(members []membership.Member) func(membership.ID) string {
	return func(id membership.ID) string {
		if i := slices.Index(idsOf(members), id); i >= 0 {
			for _, text := range []string{members[i].Name, members[i].Address} {
				if text != "" && !slices.ContainsFunc(members, func(m membership.Member) bool {
					return m.ID != id && (m.Name == text || m.Address == text)
				}) {
					return printable(text)
				}
			}
		}
		return id.String()
	}
}

func joinNames(ids []membership.ID, name func(membership.ID) string) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = name(id)
	}
	slices.Sort(names)
	return "{" + strings.Join(names, ", ") + "}"
}

// printable keeps a name from acting on a terminal or a table.
func printable(text string) string {
	if quoted := strconv.Quote(text); quoted[1:len(quoted)-1] != text {
		return quoted
	}
	return text
}
