package slowstore

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// end is one side of a relayed connection.
type end struct {
	conn net.Conn
	in   *bufio.Reader
}

// relay is a client's connection and its own connection to the store.
type relay struct {
	*Proxy
	client, store end
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	store, err := new(net.Dialer).DialContext(ctx, "tcp", p.upstream)
	if err != nil {
		return
	}
	defer store.Close()
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), store.Close() })()

	r := relay{p, end{client, bufio.NewReader(client)}, end{store, bufio.NewReader(store)}}
	for r.exchange(ctx) {
	}
}

// exchange relays one request and its reply, and reports whether another may
// follow. Any error just drops the connection, as a network would.
func (r relay) exchange(ctx context.Context) bool {
	req, err := http.ReadRequest(r.client.in)
	if err != nil {
		return false
	}
	class := classify(req)
	faults, delay := r.plan(class.Kind)
	if faults.BlackHole {
		_, _ = io.Copy(io.Discard, r.client.in)
	}
	if faults.Down || faults.BlackHole {
		return false
	}
	r.count(class, 1, req.ContentLength)

	sleep(ctx, delay/2)
	// A store that refuses early stops reading, but its reply is still wanted.
	sendErr := r.sendRequest(ctx, req)
	if sendErr != nil {
		_ = r.store.conn.SetReadDeadline(time.Now().Add(time.Second))
	}
	resp, err := http.ReadResponse(r.store.in, req) //nolint:bodyclose // Close would drain bytes that were spliced past it.
	if err != nil {
		return false
	}
	if req.Method != http.MethodHead {
		r.count(class, 0, resp.ContentLength)
	}
	sleep(ctx, delay/2)

	resp.Close = resp.Close || req.Close || sendErr != nil
	return r.sendReply(ctx, resp, faults) == nil && !resp.Close
}

func (r relay) sendRequest(ctx context.Context, req *http.Request) error {
	if req.Header.Get("Expect") != "" {
		req.Header.Del("Expect") // never signed
		if _, err := io.WriteString(r.client.conn, "HTTP/1.1 100 Continue\r\n\r\n"); err != nil {
			return err
		}
	}
	if req.ContentLength < 0 {
		req.Body = io.NopCloser(&pacedReader{req.Body, r.pacer(ctx)})
		return req.Write(r.store.conn)
	}
	head := fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s\r\n", req.Method, req.RequestURI, req.Host)
	return forward(r.store, r.client, head, req.Header, req.ContentLength, r.pacer(ctx))
}

func (r relay) sendReply(ctx context.Context, resp *http.Response, faults Faults) error {
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		resp.Header.Set("Date", date.Add(faults.Skew).Format(http.TimeFormat))
	}
	if faults.IgnoreIfNoneMatch && resp.StatusCode == http.StatusPreconditionFailed {
		if _, err := io.Copy(io.Discard, resp.Body); err != nil {
			return err
		}
		resp.StatusCode, resp.Status = http.StatusOK, ""
		resp.Body, resp.ContentLength, resp.TransferEncoding = http.NoBody, 0, nil
	}
	if resp.ContentLength <= 0 || resp.Request.Method == http.MethodHead {
		return resp.Write(r.client.conn)
	}
	if resp.Close {
		resp.Header.Set("Connection", "close")
	}
	return forward(r.client, r.store, "HTTP/1.1 "+resp.Status+"\r\n", resp.Header, resp.ContentLength, r.pacer(ctx))
}

// forward writes a message whose body is the next size bytes of from.
func forward(to, from end, head string, header http.Header, size int64, pace func(int64)) error {
	first := bytes.NewBufferString(head)
	_ = header.Write(first) // a Buffer cannot fail
	first.WriteString("\r\n")
	buffered, _ := io.CopyN(first, from.in, min(size, int64(from.in.Buffered())))
	if _, err := first.WriteTo(to.conn); err != nil {
		return err
	}
	const stride = 512 << 10
	for left := size - buffered; left > 0; left -= stride {
		n := min(left, stride)
		pace(n)
		if _, err := io.CopyN(to.conn, from.conn, n); err != nil {
			return err
		}
	}
	return nil
}

// pacer returns a function that waits until n more bytes of a stream are due.
func (p *Proxy) pacer(ctx context.Context) func(n int64) {
	due := time.Now()
	return func(n int64) {
		if rate := p.profile.BytesPerSecond; rate > 0 {
			due = due.Add(time.Duration(n * int64(time.Second) / rate))
			sleep(ctx, time.Until(due))
		}
	}
}

type pacedReader struct {
	io.Reader
	pace func(int64)
}

func (r *pacedReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	r.pace(int64(n))
	return n, err
}

func sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
