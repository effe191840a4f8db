//go:build e2e

package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"varve/storage/objstore"
	"varve/storage/objstore/contract"
	"varve/storage/objstore/etcd"
	"varve/storage/objstore/locate"
)

func (w *world) etcdAddr(flags ...string) string {
	w.Helper()
	server, err := w.rig.StartEtcd(flags...)
	w.must(err)
	return server.Addr
}

// openJournal opens a journal's store and checks it, as start-up does.
func (w *world) openJournal(url string) (*objstore.Store, error) {
	store, err := locate.Open(w.ctx, url, objstore.Options{Name: "journal"})
	if err != nil {
		return nil, err
	}
	w.Cleanup(func() { w.must(store.Close()) })
	if err := store.CheckAccess(w.ctx); err != nil {
		return nil, err
	}
	return store, store.CheckCreate(w.ctx)
}

func (w *world) expectJournalRefused(url, reason string) {
	w.Helper()
	if _, err := w.openJournal(url); err == nil || !strings.Contains(err.Error(), reason) || strings.Contains(err.Error(), "hunter") {
		w.Errorf("got %v; want %q and no password", err, reason)
	}
}

func TestContractHoldsOnEtcd(t *testing.T) {
	w := newWorld(t)
	// A member that is down must cost no request.
	endpoints := []string{w.etcdAddr(), w.freeAddr()}
	contract.RunJournalOnly(t, etcd.MaxObjectSize, func(t *testing.T) objstore.Driver {
		d, err := etcd.Open(etcd.Location{Endpoints: endpoints, Prefix: "/" + rand.Text() + "/"}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return d
	})
}

func TestEtcdTakesAUserWhoOwnsOnlyThePrefix(t *testing.T) {
	w := newWorld(t)
	addr := w.etcdAddr("--bcrypt-cost", "4")
	root, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	w.must(err)
	defer root.Close()
	done := func(_ any, err error) { w.Helper(); w.must(err) }
	for _, name := range []string{"root", "varve"} {
		done(root.RoleAdd(w.ctx, name))
		done(root.UserAdd(w.ctx, name, "hunter2"))
		done(root.UserGrantRole(w.ctx, name, name))
	}
	done(root.RoleGrantPermission(w.ctx, "varve", "/mine/", clientv3.GetPrefixRangeEnd("/mine/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	done(root.AuthEnable(w.ctx))

	w.expectJournalRefused("etcd://"+addr+"/mine", "VARVE_ETCD_USERNAME")
	t.Setenv("VARVE_ETCD_USERNAME", "varve")
	t.Setenv("VARVE_ETCD_PASSWORD", "hunter3")
	w.expectJournalRefused("etcd://"+addr+"/mine", "valid user and password")
	t.Setenv("VARVE_ETCD_PASSWORD", "hunter2")
	w.expectJournalRefused("etcd://"+addr+"/theirs", "readwrite permission")
	store, err := w.openJournal("etcd://" + addr + "/mine")
	w.must(err)

	// Setting a password revokes the user's tokens, as a restart of etcd does.
	admin, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Username: "root", Password: "hunter2", Logger: zap.NewNop()})
	w.must(err)
	defer admin.Close()
	done(admin.UserChangePassword(w.ctx, "varve", "hunter2"))
	w.must(store.Create(w.ctx, "after", objstore.Body{}))
}

// selfSigned writes a certificate that serves as authority, server and client.
func (w *world) selfSigned() (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.must(err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "test"
	write := func(kind string) func([]byte, error) string {
		return func(der []byte, err error) string {
			file := filepath.Join(w.TempDir(), "file.pem")
			w.must(errors.Join(err, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)))
			return file
		}
	}
	return write("CERTIFICATE")(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)),
		write("PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(key))
}

func TestEtcdSpeaksMutualTLS(t *testing.T) {
	w := newWorld(t)
	cert, key := w.selfSigned()
	addr, peer, health := w.freeAddr(), "http://"+w.freeAddr(), "http://"+w.freeAddr()
	_, err := w.rig.Run(w.tool("etcd"), []string{
		"--listen-client-urls", "https://" + addr, "--advertise-client-urls", "https://" + addr, "--listen-metrics-urls", health,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
		"--cert-file", cert, "--key-file", key, "--client-cert-auth", "--trusted-ca-file", cert,
	}, nil)
	w.must(err)
	w.await("etcd", answersOK(health+"/health"))

	_, err = w.openJournal(fmt.Sprintf("etcd://%s/p?ca=%s&cert=%[2]s&key=%s", addr, cert, key))
	w.must(err)
	w.expectJournalRefused("etcd://"+addr+"/p?tls=true", "unknown authority")
}

func TestEtcdOverItsQuotaSaysWhatToDo(t *testing.T) {
	w := newWorld(t)
	url := "etcd://" + w.etcdAddr("--quota-backend-bytes", "2000000") + "/p"
	store, err := w.openJournal(url)
	w.must(err)
	for i := 0; err == nil || !strings.Contains(err.Error(), "quota"); i++ {
		w.must(w.ctx.Err())
		attempt, cancel := context.WithTimeout(w.ctx, time.Second)
		err = store.Create(attempt, fmt.Sprint(i), objstore.NewBody(make([]byte, store.MaxObjectSize())))
		cancel()
	}
	w.expectJournalRefused(url, "etcdctl alarm disarm")
}
