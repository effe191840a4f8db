package etcd

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"varve/storage/objstore"
	"varve/storage/objstore/contract"
)

// model is as much of etcd as the driver uses, with etcd's default limits. The
// end-to-end tests run the same contract on the real server.
type model struct {
	pb.KVClient
	refusal error

	mu          sync.Mutex // guards the rest
	values      map[string][]byte
	revision    int64
	compactions []int64
}

func newModel() *model { return &model{values: map[string][]byte{"/other/key": nil, "/varve0": nil}} }

func (m *model) open(l Location) *Driver {
	l.Prefix = "/varve/"
	return newDriver(clientv3.NewKVFromKVClient(m, nil), func() error { return nil }, l, nil)
}

func (m *model) Range(ctx context.Context, r *pb.RangeRequest, _ ...grpc.CallOption) (*pb.RangeResponse, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Serializable || len(r.RangeEnd) > 0 && (!r.KeysOnly || r.Limit == 0) {
		panic("a stale read, or a listing without bounds")
	}
	reply := &pb.RangeResponse{}
	for _, key := range slices.Sorted(maps.Keys(m.values)) {
		if key == string(r.Key) || key > string(r.Key) && key < string(r.RangeEnd) {
			reply.Kvs = append(reply.Kvs, &mvccpb.KeyValue{Key: []byte(key), Value: m.values[key]})
		}
	}
	if reply.More = r.Limit > 0 && int64(len(reply.Kvs)) > r.Limit; reply.More {
		reply.Kvs = reply.Kvs[:r.Limit]
	}
	return reply, ctx.Err()
}

func (m *model) Put(ctx context.Context, r *pb.PutRequest, _ ...grpc.CallOption) (*pb.PutResponse, error) {
	_, err := m.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: r}}}})
	return &pb.PutResponse{}, err
}

func (m *model) Txn(ctx context.Context, r *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.refusal != nil:
		return nil, m.refusal
	case len(r.Success) > 128:
		return nil, rpctypes.ErrGRPCTooManyOps
	}
	for _, absent := range r.Compare {
		if _, taken := m.values[string(absent.Key)]; taken {
			return &pb.TxnResponse{}, ctx.Err()
		}
	}
	for _, op := range r.Success {
		if put := op.GetRequestPut(); put != nil {
			m.values[string(put.Key)] = put.Value
		} else {
			delete(m.values, string(op.GetRequestDeleteRange().Key))
		}
	}
	m.revision++
	return &pb.TxnResponse{Succeeded: true, Header: &pb.ResponseHeader{Revision: m.revision}}, ctx.Err()
}

func (m *model) Compact(_ context.Context, r *pb.CompactionRequest, _ ...grpc.CallOption) (*pb.CompactionResponse, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.compactions = append(m.compactions, r.Revision)
	return &pb.CompactionResponse{}, nil
}

func TestContract(t *testing.T) {
	contract.RunJournalOnly(t, MaxObjectSize, func(*testing.T) objstore.Driver { return newModel().open(Location{}) })
}

func TestHistoryIsCompactedOnceItIsMinutesOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel()
		d, hands := m.open(Location{}), m.open(Location{NoCompaction: true})
		defer d.Close()
		defer hands.Close()
		step := func(deleter *Driver, wait time.Duration, want ...int64) {
			t.Helper()
			if err := deleter.Delete(t.Context(), []string{"key"}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(wait)
			m.mu.Lock()
			defer m.mu.Unlock()
			if !slices.Equal(m.compactions, want) {
				t.Fatalf("compacted at revisions %v, want %v", m.compactions, want)
			}
		}
		step(d, 3*time.Minute+time.Second)
		step(d, time.Minute, 1)
		step(hands, time.Hour, 1, 2)
	})
}

func TestAFullQuotaIsExplainedAndWaitedOut(t *testing.T) {
	m := newModel()
	m.refusal = rpctypes.ErrGRPCNoSpace
	err := m.open(Location{NoCompaction: true}).Create(t.Context(), "key", objstore.Body{})
	if _, setup := errors.AsType[*objstore.SetupError](err); !setup || !strings.Contains(err.Error(), "alarm disarm") {
		t.Errorf("got %v", err)
	}
}

func TestPasswordFileIsReadAsEditorsSaveIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	t.Setenv(usernameVariable, "varve")
	t.Setenv(passwordVariable, "")
	t.Setenv(passwordFileVariable, file)
	for content, want := range map[string]string{
		"hunter2": "hunter2", "hunter2\r\n": "hunter2", "\ufeffhunter2\r\n": "hunter2", "hunter2\n  \n": "hunter2",
		" hunter2 \n": " hunter2 ", "": "", "\nhunter2": "", "varve\nhunter2\n": "",
	} {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		user, err := loginFromEnvironment()
		if want == "" {
			if err == nil || !strings.Contains(err.Error(), "first line") || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q gave the error %v", content, err)
			}
		} else if err != nil || user.password != want {
			t.Errorf("%q gave %v, %v", content, user, err)
		}
	}
}

func TestBadSettingsAreExplainedWithoutTheirSecrets(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(file, []byte("hunter2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	setUser := func(name, password, file string) {
		t.Setenv(usernameVariable, name)
		t.Setenv(passwordVariable, password)
		t.Setenv(passwordFileVariable, file)
	}
	for _, c := range []struct {
		name, password, file string
		at                   Location
		want                 string
	}{
		{password: "hunter2", want: "goes together"},
		{name: "varve", password: "hunter2", file: file, want: "not both"},
		{name: "varve", file: "hunter2", want: "no such file"},
		{at: Location{TLS: true, CA: file}, want: "no PEM certificate"},
		{at: Location{TLS: true, Cert: file, Key: "hunter2"}, want: "the file that key names"},
		{at: Location{TLS: true, Cert: file, Key: file}, want: "load cert and key"},
	} {
		setUser(c.name, c.password, c.file)
		if _, err := Open(c.at, nil); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	setUser("varve", "", file)
	if user, err := loginFromEnvironment(); err != nil || user.password != "hunter2" {
		t.Errorf("the file gave %v, %v", user, err)
	}
}
