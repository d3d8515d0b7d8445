package auth

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheClosestHostWins(t *testing.T) {
	var change Change
	for _, host := range []string{"", "%", "10.%", "10.1.0.0/16", "10.1.2._", "10.1.2.3", "localhost", "fd00:%"} {
		change.Put = append(change.Put, &Account{Identity: Identity{"u", host}})
	}
	directory, _ := Directory{}.Apply(&change)
	for address, want := range map[string]string{
		"110.1.2.3": "%", "10.9.9.9": "10.%", "10.1.2.33": "10.1.0.0/16", "10.1.2.4": "10.1.2._", "10.1.2.3": "10.1.2.3", "::1": "localhost", "fd00::7": "fd00:%",
	} {
		if got := directory.Match("u", address).Host; got != want {
			t.Errorf("%s is %s, not %s", address, got, want)
		}
	}
}

func TestFailuresAreForgivenOneByOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttle := &Throttle{Failures: 10}
		for range 10 {
			if throttle.Wait("u", "10.0.0.1") > 0 {
				t.Fatal("refused too soon")
			}
			throttle.Fail("u", "10.0.0.1")
		}
		if wait := throttle.Wait("u", "10.0.0.1"); wait != 6*time.Second || throttle.Wait("u", "10.0.0.2") > 0 {
			t.Fatalf("the wait is %v, or another address waits too", wait)
		}
		if time.Sleep(6 * time.Second); throttle.Wait("u", "10.0.0.1") > 0 {
			t.Fatal("still refused")
		}
		for i := range 100 {
			throttle.Fail(fmt.Sprint(i), "10.0.0.3")
		}
		if throttle.Wait("another", "10.0.0.3") <= 0 {
			t.Fatal("an address may try any number of names")
		}
	})
}
