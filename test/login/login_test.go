package login

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"varve/frontend/broker"
	"varve/protocol/api"
	"varve/protocol/client"
	"varve/protocol/kafkawire"
	wire "varve/protocol/native"
	"varve/test/accounts"
)

func basic(user, secret string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+secret))
}

func as(user string) []string { return []string{"Authorization", basic(user, accounts.Password(user))} }

func bearer(token string) string { return "n,,\x01auth=Bearer " + token + "\x01\x01" }

func TestEveryMechanismOnEveryListener(t *testing.T) {
	simulate(t, func(w *world) {
		f := w.start(setup{auth: w.secure()})
		for secret, right := range map[string]bool{accounts.Password(accounts.Admin): true, "wrong": false} {
			token := w.issuer.Token("alice", time.Hour, nil)
			if !right {
				token = w.issuer.Token("alice", -time.Second, nil)
			}
			pair := scram.Auth{User: accounts.Admin, Pass: secret}
			for _, m := range []sasl.Mechanism{
				pair.AsSha256Mechanism(), pair.AsSha512Mechanism(), plain.Auth{User: pair.User, Pass: secret}.AsMechanism(), oauth.Auth{Token: token}.AsMechanism(),
			} {
				if err := f.kafka(m).Ping(w.Context()); right && err != nil || !right && !errors.Is(err, kerr.SaslAuthenticationFailed) {
					w.Errorf("%s, with the right credentials: %v, gave %v", m.Name(), right, err)
				}
			}
			for name, o := range map[string]client.Options{
				"SCRAM-SHA-256": {Credentials: password(pair.User, secret)},
				"SCRAM-SHA-512": {Credentials: password(pair.User, secret), Mechanism: "SCRAM-SHA-512"},
				"a token":       {Token: func(context.Context) (string, error) { return token, nil }},
			} {
				if err := f.native(o); right {
					w.equal("native with "+name, err, nil)
				} else {
					w.refused(err, "STATUS_UNAUTHENTICATED")
				}
			}
			want := map[bool]int{true: http.StatusOK, false: http.StatusUnauthorized}[right]
			w.equal("Basic", f.status(post, "Authorization", basic(pair.User, secret)), want)
			w.equal("Bearer", f.status(post, "Authorization", "bearer "+token), want)
		}
	})
}

func TestSecretsAreRefusedInTheClear(t *testing.T) {
	simulate(t, func(w *world) {
		auth := w.secure()
		auth.BehindTLS = false
		remote, local := w.start(setup{auth: auth}), w.start(setup{auth: auth, loopback: true})
		pair := scram.Auth{User: accounts.Admin, Pass: accounts.Password(accounts.Admin)}
		inClear := plain.Auth{User: pair.User, Pass: pair.Pass}.AsMechanism()
		w.refused(remote.kafka(inClear).Ping(w.Context()), "UNSUPPORTED_SASL_MECHANISM")
		w.must(remote.kafka(pair.AsSha256Mechanism()).Ping(w.Context()))
		w.must(local.kafka(inClear).Ping(w.Context()))
		w.equal("Basic from afar", remote.status(post, as(pair.User)...), http.StatusUnauthorized)
		w.equal("Bearer from afar", remote.status(post, "Authorization", "Bearer "+w.issuer.Token("alice", time.Hour, nil)), http.StatusUnauthorized)
		w.equal("Basic on loopback", local.status(post, as(pair.User)...), http.StatusOK)
		w.equal("Basic through a proxy", local.status(post, append(as(pair.User), "X-Forwarded-For", "127.0.0.1")...), http.StatusUnauthorized)
	})
}

func TestAFrontendWithoutSettingsShutsOnceThereAreUsers(t *testing.T) {
	simulate(t, func(w *world) {
		open, local := w.start(setup{}), w.start(setup{loopback: true})
		relayed := w.start(setup{loopback: true, auth: broker.Auth{Relayed: true}})
		proxied := w.start(setup{loopback: true, proxyProtocol: true})
		idle := open.connect(":9092")
		idle.isServed()
		w.must(open.native(client.Options{Credentials: password("anyone", "anything")}))
		w.equal("credentials, while there are no users", open.status(post, as("anyone")...), http.StatusOK)

		w.start(setup{auth: w.secure()})
		w.endsWithin(5*time.Second, idle.conn)
		for _, f := range []*frontend{open, relayed, w.start(setup{}), w.start(setup{readOnly: true})} {
			w.refused(f.native(client.Options{}), "STATUS_UNAUTHENTICATED")
			w.equal("an anonymous post", f.status(post), http.StatusUnauthorized)
			w.must(f.native(client.Options{Credentials: password(accounts.Admin, accounts.Password(accounts.Admin))}))
		}
		local.connect(":9092").isServed()
		w.equal("a post on loopback", local.status(post), http.StatusOK)
		w.equal("one to another name", local.status(post, "Host", "varve.example"), http.StatusUnauthorized)
		s := proxied.connect(":9092")
		s.write(append([]byte("PROXY TCP4 127.0.0.1 127.0.0.1 1 2\r\n"), frame(&kmsg.MetadataRequest{Version: 1})...))
		w.equal("bytes answered to a PROXY header that claims loopback", len(w.endsWithin(time.Second, s.conn)), 0)
	})
}

func TestAStrangerGetsLittle(t *testing.T) {
	simulate(t, func(w *world) {
		f := w.start(setup{auth: w.secure()})
		asking, long := f.connect(":9092"), f.connect(":9092")
		asking.do(new(kmsg.ApiVersionsRequest))
		asking.write(frame(&kmsg.MetadataRequest{Version: 1}))
		long.write(frame(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: make([]byte, broker.MaxLoginBytes)})[:100])
		for _, s := range []socket{asking, long} {
			w.equal("bytes answered", len(w.endsWithin(time.Second, s.conn)), 0)
		}
		large := f.connect(":7092")
		large.write(wire.Frame{Type: wire.Produce, Topic: []byte("t"), Payload: make([]byte, broker.MaxLoginBytes)}.Append(nil)[:100])
		w.endsWithin(time.Second, large.conn)
		for _, port := range []string{":9092", ":7092", ":8092"} {
			w.endsWithin(broker.LoginTimeout+time.Second, f.connect(port).conn)
		}

		accounts.Add(w, f.broker, "bob")
		for line, want := range map[string][3]int{
			"GET /healthz": {200, 200, 200}, "GET /readyz": {200, 200, 200}, "GET /metrics": {401, 200, 200}, "GET /debug/pprof/": {401, 403, 200},
		} {
			w.equal(line, [3]int{f.status(line), f.status(line, as("bob")...), f.status(line, as(accounts.Admin)...)}, want)
		}
		_, header, _ := f.request(post)
		w.equal("challenges", len(header.Values("WWW-Authenticate")), 2)
	})
}

func TestPlainFramesWorkBehindAnAuthenticateCall(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start(setup{auth: w.secure()}).connect(":7092")
		call, err := wire.EncodeMessage(wire.Call, wire.Protobuf, 1, &api.Call{Request: &api.Call_Authenticate{Authenticate: password(accounts.Admin, accounts.Password(accounts.Admin))}})
		w.must(err)
		produce := wire.Frame{Type: wire.Produce, Topic: []byte("t"), Payload: []byte("hello")}
		s.write(produce.Append(append(produce.Append(nil), call...)))
		var statuses []api.Status
		for rest := w.endsWithin(time.Hour, s.conn); len(rest) > 0; rest = rest[wire.ParseHeader(rest).Size:] {
			answer, err := wire.Decode(rest[:wire.ParseHeader(rest).Size])
			if w.must(err); answer.Type == wire.Produced {
				statuses = append(statuses, answer.Status)
			}
		}
		w.equal("statuses", fmt.Sprint(statuses), "[STATUS_UNAUTHENTICATED STATUS_OK]")
	})
}

func TestTheOldHandshakeIsFollowedByBareFrames(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start(setup{auth: w.secure()}).connect(":9092")
		s.do(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
		s.write(kafkawire.AppendBare(nil, accounts.Plain(accounts.Admin)))
		w.equal("bytes in the reply", len(s.readSized()), 0)
		s.isServed()
	})
}

func TestUsersComeAndGoOnEveryFrontend(t *testing.T) {
	simulate(t, func(w *world) {
		first := w.start(setup{auth: w.secure()})
		others := []*frontend{w.start(setup{auth: w.secure()}), w.start(setup{auth: w.secure(), readOnly: true})}
		w.equal("a post", first.status(post, as(accounts.Admin)...), http.StatusOK)
		for _, f := range others {
			accounts.Add(w, first.broker, "alice")
			idle, bystander := f.connect(":9092"), f.connect(":9092")
			w.equal("a log-in at once", idle.step("PLAIN", string(accounts.Plain("alice"))).ErrorCode, int16(0))
			bystander.step("PLAIN", string(accounts.Plain(accounts.Admin)))
			status, _, stream := f.request("GET /v1/topics/t/events", as("alice")...)
			w.equal("a stream", status, http.StatusOK)

			accounts.Alter(w, first.broker, accounts.Change("alice", "another"))
			w.equal("the old password", f.connect(":9092").step("PLAIN", string(accounts.Plain("alice"))).ErrorCode, kerr.SaslAuthenticationFailed.Code)
			w.equal("the old password over HTTP", f.status("GET /metrics", as("alice")...), http.StatusUnauthorized)
			idle.isServed()

			accounts.Delete(w, first.broker, "alice")
			accounts.Add(w, first.broker, "alice")
			w.endsWithin(10*time.Second, idle.conn)
			w.endsWithin(10*time.Second, stream)
			bystander.isServed()
		}
	})
}

func TestATokensSessionEndsUnlessRenewed(t *testing.T) {
	simulate(t, func(w *world) {
		f := w.start(setup{auth: w.secure()})
		token := func(user string) string { return w.issuer.Token(user, time.Minute, nil) }
		lapsing, renewing, changing := f.connect(":9092"), f.connect(":9092"), f.connect(":9092")
		for _, s := range []socket{lapsing, renewing, changing} {
			if lifetime := s.step("OAUTHBEARER", bearer(token("alice"))).SessionLifetimeMillis; lifetime <= 59_000 || lifetime > 60_000 {
				w.Errorf("the session lasts %d ms, want the token's minute", lifetime)
			}
		}
		f.status(post, as(accounts.Admin)...)
		_, _, stream := f.request("GET /v1/topics/t/events", "Authorization", "Bearer "+token("alice"))
		time.Sleep(50 * time.Second)
		lapsing.isServed()
		renewing.step("OAUTHBEARER", bearer(token("alice")))
		w.equal("renewing as another", changing.step("OAUTHBEARER", bearer(token("bob"))).ErrorCode, kerr.SaslAuthenticationFailed.Code)
		w.endsWithin(11*time.Second, lapsing.conn)
		w.endsWithin(time.Second, stream)
		time.Sleep(30 * time.Second)
		renewing.isServed()
	})
}

func TestACertificateNamesAUserUntilItExpires(t *testing.T) {
	simulate(t, func(w *world) {
		b := w.start(setup{auth: w.secure()}).broker
		show := func(state tls.ConnectionState) *broker.Client {
			c := b.Onlooker()
			w.Cleanup(c.Close)
			c.Introduce(broker.Origin{TLS: &state})
			return c
		}
		chain := []*x509.Certificate{{DNSNames: []string{"alice"}, NotAfter: time.Now().Add(time.Hour)}}
		verified := tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{chain}}
		w.equal("unverified", show(tls.ConnectionState{PeerCertificates: chain}).LoggedIn(), false)
		c := show(verified)
		w.equal("verified", c.Identity(), broker.Identity{User: "alice", Admin: true})
		<-c.Revoked()
		w.equal("the session's end", time.Now().Equal(chain[0].NotAfter), true)
		w.equal("expired", show(verified).LoggedIn(), false)
	})
}

func TestAnUnknownUserLooksLikeAKnownOne(t *testing.T) {
	simulate(t, func(w *world) {
		first, second := w.start(setup{auth: w.secure()}), w.start(setup{auth: w.secure()})
		challenge := func(f *frontend, user string) string {
			_, salt, _ := strings.Cut(string(f.connect(":9092").step("SCRAM-SHA-256", "n,,n="+user+",r=abc").SASLAuthBytes), ",s=")
			return salt
		}
		ghost := challenge(first, "ghost")
		w.equal("the salt on another frontend", challenge(second, "ghost"), ghost)
		w.equal("its length", len(challenge(first, accounts.Admin)), len(ghost))
		w.equal("another name's is the same", challenge(first, "phantom") == ghost, false)

		fail := func(m sasl.Mechanism) string {
			began := time.Now()
			return fmt.Sprint(first.kafka(m).Ping(w.Context()), time.Since(began))
		}
		for _, mechanism := range []func(user string) sasl.Mechanism{
			func(user string) sasl.Mechanism { return scram.Auth{User: user, Pass: "wrong"}.AsSha512Mechanism() },
			func(user string) sasl.Mechanism { return plain.Auth{User: user, Pass: "wrong"}.AsMechanism() },
		} {
			w.equal("the failure, and its simulated time", fail(mechanism("ghost")), fail(mechanism(accounts.Admin)))
		}
	})
}

func TestGuessesSideBySideComeNoFaster(t *testing.T) {
	simulate(t, func(w *world) {
		b := w.start(setup{auth: w.secure()}).broker
		accounts.Add(w, b, "bob")
		began := time.Now()
		var guessing sync.WaitGroup
		for range 8 {
			c := accounts.Client(w, b, "")
			guessing.Go(func() { w.refused(c.LogIn(w.Context(), accounts.Admin, "guess"), "wrong user name or password") })
		}
		accounts.Client(w, b, "bob")
		w.equal("another user's wait", time.Since(began), time.Duration(0))
		guessing.Wait()
		w.equal("simulated time for eight guesses", time.Since(began), 2*time.Second)
	})
}

func TestAlteringUsers(t *testing.T) {
	simulate(t, func(w *world) {
		f := w.start(setup{auth: w.secure()})
		login := func(user string) *kadm.Client {
			return kadm.NewClient(f.kafka(scram.Auth{User: user, Pass: accounts.Password(user)}.AsSha256Mechanism()))
		}
		upsert := func(user string, iterations int32) kadm.UpsertSCRAM {
			return kadm.UpsertSCRAM{User: user, Mechanism: kadm.ScramSha256, Iterations: iterations, Password: accounts.Password(user)}
		}
		altered, err := login(accounts.Admin).AlterUserSCRAMs(w.Context(), []kadm.DeleteSCRAM{{User: "nobody", Mechanism: kadm.ScramSha256}},
			[]kadm.UpsertSCRAM{upsert("a=b,c", 8192), upsert("twice", 4096), upsert("twice", 4096), upsert("ANONYMOUS", 4096)})
		w.must(err)
		for user, want := range map[string]error{
			"a=b,c": nil, "nobody": kerr.ResourceNotFound, "twice": kerr.DuplicateResource, "ANONYMOUS": kerr.UnacceptableCredential,
		} {
			w.equal(user, altered[user].Err, want)
		}
		weak := accounts.Change("weak", "secret")
		weak.Iterations--
		results, err := accounts.Client(w, f.broker, accounts.Admin).AlterUsers(w.Context(), []broker.CredentialChange{weak})
		w.must(err)
		w.refused(results[0].Err, "4095 iterations")
		described, err := login(accounts.Admin).DescribeUserSCRAMs(w.Context())
		w.must(err)
		w.equal("users", fmt.Sprint(len(described), described["a=b,c"].CredInfos), "2 [SCRAM-SHA-256=iterations=8192]")

		_, err = login("a=b,c").DescribeUserSCRAMs(w.Context())
		w.refused(err, "CLUSTER_AUTHORIZATION_FAILED")
		_, err = login("a=b,c").AlterUserSCRAMs(w.Context(), nil, []kadm.UpsertSCRAM{upsert("friend", 4096)})
		w.refused(err, "CLUSTER_AUTHORIZATION_FAILED")
	})
}

func TestTheFirstAdministratorIsMadeOnce(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(setup{auth: w.secure()})
		late := w.secure()
		late.AdminPassword = "another"
		b := w.start(setup{auth: late}).broker
		w.refused(accounts.Client(w, b, "").LogIn(w.Context(), accounts.Admin, "another"), "wrong user name or password")
		w.equal("is a super user", accounts.Client(w, b, accounts.Admin).Identity().Admin, true)
		byToken := accounts.Client(w, b, "")
		w.must(byToken.LogInWithToken(w.Context(), w.issuer.Token(accounts.Admin, time.Hour, nil)))
		w.equal("a token of that name makes one", byToken.Identity().Admin, false)
	})
}
