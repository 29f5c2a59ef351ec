// Command hashicorp is a key-value service whose FSM was written for hashicorp/raft. It serves HTTPS on the client
// port, to a client with a certificate of the client CA.
//
//	PUT /keys/KEY  stores the body, of up to 1 MiB, and answers with the log index in decimal and a newline
//	GET /keys/KEY  answers with the value, linearizably, or with status 404
//
// Only the leader serves. Another member does nothing, and answers 421 with the leader's client address, if it
// knows one, in the header Leader. On Kubernetes that is a pod's IP, so verify its certificate for the Service's name.
// After status 503, a PUT may or may not have taken effect.
//
// It prints the node's log, and "Leadership" with leads=true or false. With arguments it makes a backup of the
// directories of a stopped hashicorp/raft cluster, prints one line about it, and exits:
//
//	hashicorp import [-allow-minority] BACKUP DIR...
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/raft"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/hashicorp"
)

var errUsage = errors.New("usage: hashicorp [import [-allow-minority] BACKUP DIR...]")

func main() {
	err := errUsage
	if len(os.Args) == 1 {
		err = serve()
	} else if os.Args[1] == "import" {
		err = importCluster(os.Args[2:])
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	config, err := raftnode.ConfigFromEnv()
	if err != nil {
		return err
	}
	fsm := newStore()
	config.Machines = map[string]raftnode.StateMachine{hashicorp.MachineName: hashicorp.NewMachine(fsm)}
	return raftnode.Run(context.Background(), config, func(ctx context.Context, node *raftnode.Node) error {
		r, err := hashicorp.NewRaft(node)
		if err != nil {
			return err
		}
		go func() {
			for {
				select {
				case leads := <-r.LeaderCh():
					node.Logger().Info("Leadership", "leads", leads)
				case <-ctx.Done():
					return
				}
			}
		}()
		s, mux := &service{r, fsm}, http.NewServeMux()
		mux.HandleFunc("PUT /keys/{key}", s.put)
		mux.HandleFunc("GET /keys/{key}", s.get)
		return config.ListenAndServe(ctx, mux)
	})
}

type service struct {
	raft  *hashicorp.Raft // was *raft.Raft
	store *store
}

func (s *service) put(w http.ResponseWriter, r *http.Request) {
	value, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	if err != nil || !utf8.ValidString(r.PathValue("key")) {
		http.Error(w, "a key is UTF-8, and a value at most 1 MiB", http.StatusBadRequest)
		return
	}
	command, err := json.Marshal(put{r.PathValue("key"), value})
	if s.failed(w, err) {
		return
	}
	if future := s.raft.Apply(command, 10*time.Second); !s.failed(w, future.Error()) {
		_, _ = fmt.Fprintln(w, future.Index())
	}
}

func (s *service) get(w http.ResponseWriter, r *http.Request) {
	err := s.raft.VerifyLeader().Error()
	if errors.Is(err, raft.ErrLeadershipLost) {
		err = raft.ErrNotLeader // A read is safe to repeat elsewhere.
	}
	if s.failed(w, err) {
		return
	}
	value, found := s.store.get(r.PathValue("key"))
	if !found {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(value)
}

func (s *service) failed(w http.ResponseWriter, err error) bool {
	if errors.Is(err, raft.ErrNotLeader) {
		w.Header().Set("Leader", s.raft.LeaderClientAddr())
		http.Error(w, err.Error(), http.StatusMisdirectedRequest)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
	return err != nil
}

func importCluster(args []string) error {
	var source hashicorp.Source
	flags := flag.NewFlagSet("import", flag.ExitOnError)
	flags.BoolVar(&source.AllowMinority, "allow-minority", false, "accept less than a majority of the voters")
	if err := flags.Parse(args); err != nil || flags.NArg() < 2 {
		return errUsage
	}
	for _, dir := range flags.Args()[1:] {
		source.Voters = append(source.Voters, hashicorp.Files{Dir: dir})
	}
	backup, err := os.OpenFile(flags.Arg(0), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	imported, err := hashicorp.Import(backup, newStore(), source)
	if err = errors.Join(err, backup.Sync(), backup.Close()); err != nil {
		return errors.Join(err, os.Remove(backup.Name()))
	}
	fmt.Printf("Imported %s through index %d: the snapshot at %d, then %d commands.\n",
		imported.From.Dir, imported.Index, imported.SnapshotIndex, imported.Commands)
	return nil
}
