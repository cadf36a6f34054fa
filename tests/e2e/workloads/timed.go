// Eight goroutines call handle 50 times each, on stacks that grow and move meanwhile. Every 25th
// call computes for 160 ms in rebuild, and one in ten panics. All of them yield, and render briefly.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

var result uint64

//go:noinline
func spin(length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); {
		for i := 0; i < 20000; i++ {
		}
	}
}

//go:noinline
func render() { spin(200 * time.Microsecond) }

//go:noinline
func rebuild() { spin(160 * time.Millisecond) }

//go:noinline
func between() { spin(400 * time.Microsecond) }

//go:noinline
func descend(depth int) int {
	var room [200]int
	room[depth%200] = depth
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + room[depth%200]
}

//go:noinline
func handle(number int) int {
	sum := descend(number)
	time.Sleep(time.Millisecond)
	if number%10 == 5 {
		panic(sum)
	}
	if number%25 == 12 {
		rebuild()
	}
	render()
	return sum
}

func try(number int) {
	defer func() {
		if thrown := recover(); thrown != nil {
			atomic.AddUint64(&result, uint64(thrown.(int)))
		}
	}()
	atomic.AddUint64(&result, 3*uint64(handle(number)))
}

func main() {
	var all sync.WaitGroup
	runtime.GOMAXPROCS(8)
	for worker := 0; worker < 8; worker++ {
		all.Add(1)
		go func(worker int) {
			defer all.Done()
			time.Sleep(time.Duration(worker) * 70 * time.Millisecond)
			for number := 0; number < 50; number++ {
				try(number)
				between()
				time.Sleep(20 * time.Millisecond)
			}
		}(worker)
	}
	all.Wait()
	fmt.Println(result)
}
