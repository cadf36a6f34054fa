# An application for Puma. $RATES is the path of its backend's socket.
require "json"
require "socket"

class Shop
  def render_page
    JSON.generate((1..500).to_a)
  end

  def export_orders
    deadline = Time.now + 1
    (1..2000).map(&:to_s).sort while Time.now < deadline
    "exported"
  end

  def fetch_rates
    UNIXSocket.open(ENV["RATES"]) do |socket|
      socket.write("GET /rates HTTP/1.0\r\n\r\n")
      socket.read
    end
  end

  def call(env)
    body = case env["PATH_INFO"]
           when "/export" then export_orders
           when "/rates" then fetch_rates
           else render_page
           end
    [200, { "Content-Type" => "text/plain" }, [body]]
  end
end

run Shop.new
