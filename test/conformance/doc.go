// Package conformance runs the Gateway API's own conformance suite against Hawser and the OpenStack lab. Run it with
// `make conformance`. It is a module of its own, so that the suite's dependencies stay out of the product's.
package conformance
