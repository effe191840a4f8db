package slowstore

import (
	"maps"
	"net/http"
	"strings"
)

// Kind is a request's line on the bill.
type Kind string

// The kinds of request.
const (
	Put    Kind = "PUT" // with the POSTs that begin and complete a multipart upload
	Get    Kind = "GET" // with HEAD
	List   Kind = "LIST"
	Delete Kind = "DELETE"
)

// Class groups requests by kind and by the first folder of their key, which is
// empty for the top of the bucket.
type Class struct {
	Kind   Kind
	Folder string
}

// Count is a number of requests and of the bytes in their bodies, both ways.
type Count struct{ Requests, Bytes int64 }

// Counts is the traffic that was forwarded to the store.
type Counts map[Class]Count

// Total sums one kind over all folders.
func (c Counts) Total(kind Kind) Count {
	var sum Count
	for class, n := range c {
		if class.Kind == kind {
			sum = Count{sum.Requests + n.Requests, sum.Bytes + n.Bytes}
		}
	}
	return sum
}

// Counts returns the traffic since Start or Reset.
func (p *Proxy) Counts() Counts {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.counts)
}

// Reset zeroes the counts.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.counts)
}

func (p *Proxy) count(class Class, requests, bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.counts[class]
	p.counts[class] = Count{n.Requests + requests, n.Bytes + max(bytes, 0)}
}

func classify(r *http.Request) Class {
	_, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	query := r.URL.Query()
	class := Class{Kind: Get}
	switch {
	case r.Method == http.MethodDelete, query.Has("delete"):
		class.Kind = Delete
	case r.Method == http.MethodPut, r.Method == http.MethodPost:
		class.Kind = Put
	case query.Has("list-type"), query.Has("prefix"):
		class.Kind, key = List, query.Get("prefix")
	}
	if folder, _, found := strings.Cut(key, "/"); found {
		class.Folder = folder
	}
	return class
}
