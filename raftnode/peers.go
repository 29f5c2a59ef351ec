package raftnode

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"path/filepath"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/transport"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

// PeerAddr is the address at which the peer and admin APIs listen.
func (n *Node) PeerAddr() net.Addr { return n.peerAddr }

// ClientTLS configures the program's client port from client/ in Config.TLSDir: it demands a client certificate,
// and follows renewals. It is nil if the node is Insecure.
func (c *Config) ClientTLS() (*tls.Config, error) {
	identity, err := c.identity(certs.ClientDir)
	if identity == nil {
		return nil, err
	}
	return identity.ClientServer(), nil
}

func (c *Config) identity(subdirectory string) (*certs.Identity, error) {
	if err := c.validateTLS(); err != nil || c.Insecure {
		return nil, err
	}
	return certs.Load(filepath.Join(c.TLSDir, subdirectory), c.Logger)
}

// advertised gives a listening address as the other members are told it.
func (c *Config) advertised(address string) string {
	if _, port, err := net.SplitHostPort(address); err == nil && c.AdvertiseHost != "" {
		return net.JoinHostPort(c.AdvertiseHost, port)
	}
	return address
}

func (n *Node) servePeers(id membership.ID) error {
	identity, err := n.config.identity(certs.PeerDir)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(n.running, "tcp", n.config.PeerAddr)
	if err != nil {
		return fmt.Errorf("peer-addr: %w", err)
	}
	n.peerAddr = listener.Addr()
	n.transport = transport.New(transport.Config{
		ID:                     id,
		Cluster:                func() membership.ClusterID { return n.Status().Cluster },
		Listening:              n.peerAddr,
		AdvertiseHost:          n.config.AdvertiseHost,
		Advertises:             n.config.advertised(n.config.ClientAddr),
		TLS:                    identity,
		SnapshotBytesPerSecond: n.config.SnapshotBytesPerSecond,
		ElectionTimeout:        n.config.ElectionTimeout,
		Logger:                 n.logger,
	}, peerHandler{n})
	admin.Register(n.transport.Server(), backend{n})
	n.workers.Go(func() {
		if err := n.transport.Serve(listener); err != nil {
			n.stop(fmt.Errorf("serving peers: %w", err))
		}
	})
	return nil
}

// peerHandler takes what the transport brings.
type peerHandler struct {
	node *Node
}

func (h peerHandler) Receive(messages []core.Message) {
	for i := range messages {
		if m := &messages[i]; m.Kind == core.MsgForward {
			for j := range m.Entries {
				m.Entries[j].Data = h.node.machines.screen(m.Entries[j].Data)
			}
		}
	}
	h.node.tell(func(c *core.Core) {
		status := &h.node.published.Load().status
		for i := range messages {
			h.node.room.hear(&messages[i], status)
			c.Receive(messages[i])
		}
	})
}

func (h peerHandler) Connected(id membership.ID) { h.node.tell(func(c *core.Core) { c.Connected(id) }) }

func (h peerHandler) Disconnected(id membership.ID) {
	h.node.tell(func(c *core.Core) { c.Disconnected(id) })
}

func (h peerHandler) ReceiveSnapshot(ctx context.Context, m core.Message, file io.Reader) error {
	return h.node.receiveSnapshot(ctx, m, file)
}

func (h peerHandler) HandleCall(ctx context.Context, machine string, request []byte) ([]byte, error) {
	return h.node.handleCall(ctx, machine, request)
}
