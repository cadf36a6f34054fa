// A web server that ends at /quit. usage: shop PORT
package main

import (
	"fmt"
	"hash/crc32"
	"log"
	"net/http"
	"os"
	"time"
)

// The linker sets this. Release 2 has a regression in formatReceipt.
var release = "1"

var template = make([]byte, 1<<20)

//go:noinline
func renderPage() (sum uint32) {
	for end := time.Now().Add(2 * time.Millisecond); time.Now().Before(end); {
		sum += crc32.ChecksumIEEE(template)
	}
	return sum
}

// The regression costs time in the allocator and the collector, and next to none here.
//
//go:noinline
func formatReceipt() string {
	receipt := "total"
	if release == "2" {
		for end := time.Now().Add(8 * time.Millisecond); time.Now().Before(end); {
			receipt = ""
			for i := 0; i < 200; i++ {
				receipt += "one more line of the receipt\n"
			}
		}
	}
	return receipt
}

func handle(writer http.ResponseWriter, request *http.Request) {
	if request.URL.Path == "/quit" {
		os.Exit(0)
	}
	fmt.Fprint(writer, renderPage(), len(formatReceipt()))
}

func main() {
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(handle)))
}
