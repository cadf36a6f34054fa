# ruby shop.rb MODE SECONDS: Ruby whose callers are known.
require 'zlib'

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
FINISH = now + Float(ARGV[1])

module Store
  class Cart
    def self.create
      spin(500)
      new
    end

    def total(sum)
      n = 0
      sum = (sum * 31 + (n += 1)) & 0xffff while n < 6000 # the hot line
      sum
    end
  end

  module Sorting
    def by_size(list)
      list.sort_by { |item| spin(100) + item }
    end
  end
end
include Store::Sorting

def spin(count)
  n = 0
  n += 1 while n < count
  n
end

def größe = spin(2000)

TEXT = Random.new(1).bytes(3000)

def squeeze = Zlib::Deflate.deflate(TEXT)

def mix
  numbers = Fiber.new { loop { Fiber.yield(spin(2000)) } }
  while now < FINISH
    Store::Cart.create.total(1)
    größe
    by_size([5, 3, 8, 1, 9, 2])
    numbers.resume
    squeeze
  end
end

def thread = Thread.new { mix }.join

def child = Process.wait(fork { mix })

def even = spin(300)
def odd = spin(301)

# Each method is new, and soon has its memory given to another.
def churn
  while now < FINISH
    number = rand(100_000..999_999)
    callee = number.odd? ? 'odd' : 'even'
    made = Class.new
    made.class_eval("def #{callee}_#{number} = #{callee}")
    10.times { made.new.send("#{callee}_#{number}") }
  end
end

def nap = sleep(FINISH - now)

def recurse(depth) = depth.zero? ? spin(20_000) : recurse(depth - 1)

def deep
  recurse(300) while now < FINISH
end

def serve
  puts 'ready'
  $stdout.flush
  send(ARGV[0])
end

serve
