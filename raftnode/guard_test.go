package raftnode_test

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"quorate.dev/quorate/raftnode"
)

func TestF9AStrandedMemberDropsItsClients(t *testing.T) {
	c := founded(t, 2, func(config *raftnode.Config) { config.ElectionTimeout = 400 * time.Millisecond })
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	listener := c.members[0].GuardClients(plain)
	defer func() { must(t, listener.Close()) }()
	connect := func() net.Conn {
		client, err := net.Dial("tcp", listener.Addr().String())
		must(t, err)
		server, err := listener.Accept()
		must(t, err)
		t.Cleanup(func() { _, _ = client.Close(), server.Close() })
		// It is open across a change of leader.
		c.lead(c.followers()[0])
		_, err = server.Write([]byte{1})
		must(t, err)
		must(t, client.SetReadDeadline(time.Now().Add(time.Minute)))
		return client
	}
	for range 2 {
		client := connect()
		stopAtOnce(c.members[1].Node)
		if read, err := io.ReadFull(client, make([]byte, 2)); read != 1 || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("read %d bytes, then %v", read, err)
		}
		c.start(c.members[1])
	}
}
