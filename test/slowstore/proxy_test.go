package slowstore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

var storeTime = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// echo answers with the request's body, and refuses every conditional request.
func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Date", storeTime.Format(http.TimeFormat))
	w.Header().Set("Seen", r.Host+r.RequestURI)
	if r.Header.Get("If-None-Match") != "" {
		http.Error(w, "exists", http.StatusPreconditionFailed)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body)
}

func start(t *testing.T) *Proxy {
	store := httptest.NewServer(http.HandlerFunc(echo))
	t.Cleanup(store.Close)
	p, err := Start(store.Listener.Addr().String(), Profile{}, 1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

func ask(ctx context.Context, p *Proxy, method, target string, body io.Reader, header http.Header) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+p.Addr()+target, body)
	if err != nil {
		return reply{}, err
	}
	maps.Copy(req.Header, header)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, data}, err
}

func TestRequestsPassUnchangedAndAreCounted(t *testing.T) {
	p := start(t)
	data := make([]byte, 3<<20+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)

	const target = "/bucket/journal/a%2Bb?x-id=PutObject"
	bodies := []io.Reader{bytes.NewReader(data), io.MultiReader(bytes.NewReader(data))} // sized, chunked
	for _, body := range bodies {
		got, err := ask(t.Context(), p, http.MethodPut, target, body, http.Header{"Expect": {"100-continue"}})
		if err != nil || !bytes.Equal(got.body, data) || got.header.Get("Seen") != p.Addr()+target {
			t.Fatalf("echoed %d of %d bytes as %q: %v", len(got.body), len(data), got.header.Get("Seen"), err)
		}
	}
	for method, target := range map[string]string{
		http.MethodGet:  "/bucket?list-type=2&prefix=floor%2F",
		http.MethodHead: "/bucket/cluster",
		http.MethodPost: "/bucket?delete",
	} {
		if _, err := ask(t.Context(), p, method, target, nil, nil); err != nil {
			t.Fatal(err)
		}
	}
	want := Counts{
		{Put, "journal"}: {2, 3 * int64(len(data))}, // a chunked body has no length to count
		{List, "floor"}:  {1, 0},
		{Get, ""}:        {1, 0},
		{Delete, ""}:     {1, 0},
	}
	if got := p.Counts(); !maps.Equal(got, want) {
		t.Errorf("counts = %v, want %v", got, want)
	}
}

func TestSwitches(t *testing.T) {
	p := start(t)
	create := func(ctx context.Context, f Faults) (reply, error) {
		p.SetFaults(f)
		return ask(ctx, p, http.MethodPut, "/bucket/key", nil, http.Header{"If-None-Match": {"*"}})
	}
	if got, err := create(t.Context(), Faults{Down: true}); err == nil {
		t.Errorf("a store that is down answered %d", got.status)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := create(ctx, Faults{BlackHole: true}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a black hole gave %v", err)
	}
	if got, err := create(t.Context(), Faults{IgnoreIfNoneMatch: true}); got.status != http.StatusOK {
		t.Errorf("an ignored condition gave %d, %v", got.status, err)
	}
	got, err := create(t.Context(), Faults{Skew: time.Hour})
	date, _ := http.ParseTime(got.header.Get("Date"))
	if got.status != http.StatusPreconditionFailed || !date.Equal(storeTime.Add(time.Hour)) {
		t.Errorf("a skewed store gave %d at %v, %v", got.status, date, err)
	}
}

func TestDelaysHaveTheirPercentiles(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	draws := make([]time.Duration, 100_000)
	for i := range draws {
		draws[i] = S3.Write.draw(rng)
	}
	slices.Sort(draws)
	const grain = 5 * time.Millisecond
	if got := (Delay{draws[50_000].Round(grain), draws[99_000].Round(grain)}); got != S3.Write {
		t.Errorf("drew %v, want %v", got, S3.Write)
	}
}

func TestStreamsArePaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, pace := time.Now(), (&Proxy{profile: S3}).pacer(t.Context())
		for range 80 {
			pace(1e6)
		}
		if took := time.Since(began); took != time.Second {
			t.Errorf("80 MB took %v of simulated time", took)
		}
	})
}
