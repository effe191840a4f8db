package diagnose

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"varve/storage/cluster"
	"varve/storage/journal"
	"varve/storage/objstore"
)

const (
	// slowWrite is five times what S3 takes.
	slowWrite = 500 * time.Millisecond
	// patience bounds a check that has no bound of its own.
	patience = 5 * time.Second
	// maxDials addresses are tried at once, and maxAddresses of Kafka's in all.
	maxDials     = 16
	maxAddresses = 256
)

// ErrTurnedAway is what AskKafka wraps if something listens, but does not serve it.
var ErrTurnedAway = errors.New("turned away")

// Status is the outcome of a check.
type Status string

// The outcomes. Only a failure needs its fix.
const (
	OK      Status = "ok"
	Skipped Status = "skip"
	Warning Status = "warn"
	Failure Status = "FAIL"
)

// Check is one thing that was tried.
type Check struct {
	Status       Status
	Name, Detail string
	Fix          string
}

// Doctor checks that a cluster is set up to work. It writes only probes, and none
// to stores that are read-only. It dials only Addresses, what this cluster's
// frontends there advertise, and the members that the journal names.
type Doctor struct {
	Stores
	// Addresses is where Kafka clients connect.
	Addresses []string
	// AskKafka gives the cluster's id and the advertised addresses, by one address.
	AskKafka func(ctx context.Context, address string) (id string, advertised []string, err error)
	DialPeer func(ctx context.Context, address string) (net.Conn, error)
	// Show is given each check as it ends.
	Show func(Check)
}

// Examine runs every check that the ones before it leave a point in.
func (d *Doctor) Examine(ctx context.Context) error {
	reached := d.examineStore(ctx, "bucket", d.Bucket)
	if d.Journal != d.Bucket {
		reached = d.examineStore(ctx, "journal", d.Journal) && reached
	}
	if !reached {
		return ctx.Err()
	}
	id, err := cluster.Find(ctx, d.Bucket, d.Journal)
	switch {
	case errors.Is(err, objstore.ErrNotFound):
		d.Show(Check{Warning, "cluster", fmt.Sprintf("there is none in %s", d.Bucket), "The first frontend founds one. If one has run, give --bucket as it has it."})
		d.examineKafka(ctx, "none")
	case err != nil:
		d.Show(failure("cluster", err, "Give --bucket and --journal as the frontends have them, or put back a copy of a damaged marker."))
	default:
		d.Show(Check{Status: OK, Name: "cluster", Detail: id.String()})
		checks, err := d.examineJournal(ctx, id)
		if err != nil {
			return err
		}
		for _, check := range checks {
			d.Show(check)
		}
		d.examineKafka(ctx, id.String())
	}
	return ctx.Err()
}

// failure prefers the advice that a driver gave.
func failure(name string, err error, fix string) Check {
	if setup, ok := errors.AsType[*objstore.SetupError](err); ok {
		detail := strings.Replace(err.Error(), setup.Error(), fmt.Sprint(setup.Err), 1)
		return Check{Failure, name, detail, strings.ToUpper(setup.Advice[:1]) + setup.Advice[1:] + "."}
	}
	return Check{Failure, name, err.Error(), fix}
}

func (d *Doctor) judge(name string, err error, detail, fix string) bool {
	if err != nil {
		d.Show(failure(name, err, fix))
	} else {
		d.Show(Check{Status: OK, Name: name, Detail: detail})
	}
	return err == nil
}

func (d *Doctor) examineStore(ctx context.Context, name string, store *objstore.Store) (reached bool) {
	if !d.judge(name+" access", store.CheckAccess(ctx), store.String(), "Check the URL and the credentials.") {
		return false
	}
	if store.ReadOnly() {
		d.Show(Check{Status: Skipped, Name: name + " fitness", Detail: "writes, lifecycle rules and the clock do not concern a read-only frontend"})
		return true
	}
	write, read, err := store.Exercise(ctx)
	if d.judge(name+" permissions", err, "can list, read, write and delete", "Allow s3:GetObject, s3:PutObject and s3:DeleteObject under the prefix.") {
		latency := Check{Status: OK, Name: name + " latency", Detail: fmt.Sprintf("a write takes %v, a read %v", write.Round(10*time.Microsecond), read.Round(10*time.Microsecond))}
		if write > slowWrite {
			latency.Status, latency.Fix = Warning, "Acknowledgements wait for writes: run the frontends in the store's region, or keep the journal in etcd with --journal."
		}
		d.Show(latency)
		if store == d.Journal {
			err := store.CheckCreate(ctx)
			if err != nil {
				err = fmt.Errorf("%w; any offset of any topic is at risk", err)
			}
			d.judge(name+" creates", err, "of racing creates, one wins", "Check that the store supports If-None-Match, or keep the journal in one that does with --journal.")
		}
	}
	if unread, err := store.JudgeLifecycle(ctx); unread != nil {
		d.Show(Check{Warning, name + " lifecycle", "cannot read the rules: " + unread.Error(), "Either " + objstore.UnreadLifecycleAdvice + "."})
	} else {
		d.judge(name+" lifecycle", err, "no rule expires or archives objects", "Remove the rule or move the prefix, and then run `varve verify` to see what it has taken.")
	}
	if store == d.Bucket {
		limited, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		skew, err := journal.CheckClock(limited, store)
		d.judge("clock", err, fmt.Sprintf("within %v of the bucket's", skew.Abs().Truncate(time.Second)+time.Second),
			"Keep this machine's clock and the store's in time. A frontend with a wrong clock neither leads nor expires records.")
	}
	return true
}

// examineJournal shows nothing itself, since a closed pipe would end the process with the index on disk.
func (d *Doctor) examineJournal(ctx context.Context, id cluster.ID) (checks []Check, err error) {
	r, err := newReplica(d.Stores, id, nil)
	if err != nil {
		return nil, err
	}
	defer r.index.discard()
	if err := r.audit.Advance(ctx); err != nil {
		return nil, err
	}
	for _, fault := range r.audit.Faults {
		f := r.explain(fault)
		checks = append(checks, Check{Failure, "journal", f.Object + ": " + f.Problem, f.Fix + " `varve verify` lists the topics and offsets."})
	}
	if len(checks) == 0 {
		checks = append(checks, Check{Status: OK, Name: "journal", Detail: fmt.Sprintf("a frontend can replay it, up to entry %d", r.audit.Position())})
	}
	members := r.audit.Members()
	if len(members) == 0 {
		checks = append(checks, Check{Status: Skipped, Name: "peers", Detail: "no frontend is a member now"})
	}
	return append(checks, atOnce(members, func(m journal.Member) Check { return d.examinePeer(ctx, r.audit, m) })...), nil
}

func atOnce[In, Out any](all []In, try func(In) Out) []Out {
	results := make([]Out, len(all))
	var tries errgroup.Group
	tries.SetLimit(maxDials)
	for i, one := range all {
		tries.Go(func() error { results[i] = try(one); return nil })
	}
	_ = tries.Wait() // none fails
	return results
}

func (d *Doctor) examinePeer(ctx context.Context, audit *journal.Audit, m journal.Member) Check {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	name, role := "peer "+m.Address, "follower"
	if m.Sequencer {
		role = "sequencer"
	}
	conn, err := d.DialPeer(ctx, m.Address)
	if err == nil {
		err = audit.Greet(ctx, conn, m)
	}
	if err != nil {
		return failure(name, fmt.Errorf("the %s %s is not there: %w", role, m.Node, err),
			"Set that frontend's --peer-advertise to an address of its own that the others can reach, not the balancer's, and open the port. "+
				"If it has died, a running frontend retires it within a minute.")
	}
	return Check{Status: OK, Name: name, Detail: fmt.Sprintf("the %s %s answers", role, m.Node)}
}

// examineKafka tries the given addresses, and then those that they send clients to.
func (d *Doctor) examineKafka(ctx context.Context, want string) {
	if len(d.Addresses) == 0 {
		d.Show(Check{Status: Skipped, Name: "kafka", Detail: "name the address that clients use with --brokers or --advertise"})
	}
	type answer struct {
		advertised []string
		err        error
	}
	var tried []string
	sentBy := map[string]string{}
	for next := slices.Compact(slices.Sorted(slices.Values(d.Addresses))); len(next) > 0 && len(tried) < maxAddresses; {
		batch := next[:min(len(next), maxAddresses-len(tried))]
		tried, next = append(tried, batch...), nil
		answers := atOnce(batch, func(address string) answer {
			id, advertised, err := d.AskKafka(ctx, address)
			if err == nil && id != want {
				return answer{err: fmt.Errorf("it leads to cluster %s, and the bucket's is %s", id, want)}
			}
			return answer{advertised, err}
		})
		for i, a := range answers {
			fix := "Check that a frontend of this bucket is ready, and that the address, through any balancer, leads to its --kafka-listen."
			if by := sentBy[batch[i]]; by != "" && a.err != nil {
				a.err = fmt.Errorf("%s sends clients here, so they can use no topic: %w", by, a.err)
				fix = "Set --advertise on every frontend to the address that clients connect to, such as " + by + "."
			} else if errors.Is(a.err, ErrTurnedAway) {
				fix = "Give doctor the TLS and log-in flags that clients need, such as --tls-ca and --user. If it has them: " + fix
			}
			d.judge("kafka "+batch[i], a.err, "answers, and advertises "+strings.Join(a.advertised, ", "), fix)
			for _, address := range a.advertised {
				if !slices.Contains(tried, address) && !slices.Contains(next, address) {
					next, sentBy[address] = append(next, address), batch[i]
				}
			}
		}
	}
}
