// Collections keep preempting main.spin, a leaf without a frame, at whatever instruction it has reached.
package main

import (
	"runtime"
	"time"
)

var total uint64

//go:noinline
func spin() {
	for i := uint64(0); i < 1000000; i++ {
		total = total*6364136223846793005 + i
	}
}

//go:noinline
func middle() {
	for {
		spin()
	}
}

func main() {
	go middle()
	for start := time.Now(); time.Since(start) < 2*time.Second; {
		runtime.GC()
	}
}
