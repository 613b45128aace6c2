package octavia

import (
	"fmt"
	"net/http"
	"testing"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/contract"
)

// versions are one that takes members only one by one, and the first that takes them in a batch.
var versions = []string{"v2.9", "v2.11"}

func contractPool(t *testing.T, version string) (contract.Pool, *fake) {
	f := &fake{version: version, status: Active}
	f.store(fakeMember{Address: "10.0.9.9", Port: 80, Weight: 7, Up: true})
	return contract.Pool{
		Backend:   f.start(t),
		Spec:      v1beta1.TargetBindingSpec{Octavia: &v1beta1.OctaviaPool{PoolID: "p"}},
		Addresses: [3]string{"10.0.0.1", "10.0.0.2", "10.0.0.3"},
		Refused:   refusedAddress,
		Writes: func() (writes int) {
			f.set(func() { writes = f.writes })
			return writes
		},
		Delete: func() { f.set(func() { f.deleted = true }) },
	}, f
}

func TestContract(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			contract.Run(t, func(t *testing.T) contract.Pool {
				pool, _ := contractPool(t, version)
				return pool
			})
		})
	}
}

func TestOutcomesAreTrueWhereverOctaviaBeginsToFail(t *testing.T) {
	// Three members, one by one, take this many requests at most.
	const requests = 16
	for _, version := range versions {
		for served := range requests {
			t.Run(fmt.Sprint(version, " after ", served), func(t *testing.T) {
				pool, f := contractPool(t, version)
				contract.Survive(t, pool, func() func() {
					left := served
					f.set(func() {
						f.trouble = func(*http.Request) *reply {
							if left--; left >= 0 {
								return nil
							}
							return &reply{403, `{"faultstring": "Policy does not allow this"}`}
						}
					})
					return func() { f.set(func() { f.trouble = nil }) }
				})
			})
		}
	}
}

func TestOutcomesAreTrueWhenMembersEndInError(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			pool, f := contractPool(t, version)
			contract.Survive(t, pool, func() func() {
				f.set(func() { f.status = Failed })
				return func() { f.set(func() { f.status = Active }) }
			})
		})
	}
}
