// main.main > main.middle > main.spin, a leaf without a frame.
package main

var total uint64

//go:noinline
func spin() {
	for i := uint64(0); i < 1000000; i++ {
		total = total*6364136223846793005 + i // the hot line
	}
}

//go:noinline
func middle() {
	spin()
	total++
}

func main() {
	for i := 0; i < 200; i++ {
		middle()
	}
}
